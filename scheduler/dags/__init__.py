"""Running DAGs, as DAGMan does. All state is in the database, and one task (`engine.advance`) runs them all.

A node has up to three parts: its PRE script, its job and its POST script. Each part is started in one
transaction, carried out by an agent request or a cluster of jobs, and concluded in a later transaction.
A DAG's controller is the job that stands for it in the queue, as condor_dagman's does in HTCondor.

    submission, storage   accept a DAG and store its nodes
    engine                finds the DAGs that have work, and makes a pass over each
    dispatch              starts the parts that are ready, within the throttles
    node_jobs, macros     submit a node's jobs
    node_events           reads how a node's jobs and scripts have ended
    node_result           decides what follows: the next part, a retry, success or failure
    shutdown, reports     end the DAG, and write its rescue file and reports
    rescue, held_nodes    run a failed DAG again, or the nodes whose jobs are held after failing
    repairs               finds the files that an uploaded DAG lacks
    updates, counts       change a DAG's rows together with its counts
"""

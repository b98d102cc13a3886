"""The agent: the program on each machine that joins the pool and runs its jobs. It does not import Django.

main.py is the command, and agent.py the connection to the server, where each message arrives.

    runs/        the life of a run, and the prefetch queues
    supervisor/  the process that starts, measures and kills jobs
    files/       a run's inputs and outputs
    requests/    agent requests: reading and writing users' files, and running DAG scripts
    user_logs/   appending events to user logs
    hardware/    what the machine offers

The other modules hold what those share: Unix accounts, scratch folders, the agent's home, and the outbox and
journal of reports.
"""

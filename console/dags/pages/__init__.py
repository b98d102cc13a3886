"""The page that submits a DAG, and the DAG section of a submission's page."""

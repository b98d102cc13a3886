"""Beyond the pool's own machines: jobs that run on EC2 or HTCondor, and attached HTCondor pools."""

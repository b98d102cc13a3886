"""What an admin watches a pool by: probes, metrics, logs, the status page and the doctor."""

"""Moving files, for agents, the spool and the commands alike. It does not import Django."""

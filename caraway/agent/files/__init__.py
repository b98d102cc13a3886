"""Moving a run's files into its scratch folder and out again. Begin at run_files.py."""

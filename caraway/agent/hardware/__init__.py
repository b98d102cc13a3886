"""What this machine offers to the pool: its cores, memory, disk, GPUs and operating system."""

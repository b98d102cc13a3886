"""The mirror of attached HTCondor pools. HTCondor is the truth for its jobs: this only follows."""

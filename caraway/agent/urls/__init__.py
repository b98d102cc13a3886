"""Files by URL: the schemes that the agent transfers itself, and HTCondor's transfer plugins."""

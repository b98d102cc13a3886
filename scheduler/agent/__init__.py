"""The agent: what runs on each machine. It imports neither Django nor the ClassAd library."""

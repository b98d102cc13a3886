"""Submissions: queueing one over REST, their list, and the page of one."""

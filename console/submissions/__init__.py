"""The list of submissions, and the page and REST calls of one."""

"""A cgroup for each run, on either version of cgroups.

cgroup.py is the interface, which v1.py and v2.py implement. discovery.py finds the cgroups that this process
is in, claiming.py makes a tree beneath them, and tree.py gives its cgroups to runs.
"""

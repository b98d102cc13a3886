"""The supervisor process, which is the parent of every job, and the agent's side of it.

client.py, connection.py, address.py, scope.py and launch.py run in the agent. main.py is the supervisor. It
starts without site-packages, so it and the other modules here import only the standard library and the
`SHARED_MODULES` of connection.py.
"""

"""The supervisor process, which is the parent of every job, and the agent's side of it.

client.py and launch.py run in the agent. main.py is the supervisor. It starts without site-packages, so it
and the other modules here import only the standard library, caraway.clock and caraway.resources.
"""

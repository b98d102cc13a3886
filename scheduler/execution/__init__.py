"""The server's side of agents. The messages are in caraway/protocol, the socket in console/live/agents.py.

Joining:         registration, session, leases, slot_layout
To an agent:     orders (about runs, each built by run_spec), user_logs, and files/agent_requests.py
From an agent:   reports, endings, late_results, log_errors, run_files
Filling slots:   placement, handover, permits, prefetch, machine_modes
Failures:        blame, siblings, faults
For display:     occupancy, slot_ads
"""

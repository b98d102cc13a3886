"""The mirror of attached HTCondor pools. HTCondor is the truth about its jobs, and these modules follow it.

Reading:  mirror -> collector, schedd_poll -> job_rows -> job_states
Acting:   calls (in the web process) -> call_worker (in the mirror's worker)
Showing:  machines, standings, usage and why, behind scheduler/remote/sources
"""

"""Every command: its name, where its `function(argv) -> exit code` is, and a line for `caraway --help`."""

COMMANDS = {
    "login": ("login:login", "Sign in to a pool, and get its condor_* commands"),
    "logout": ("login:logout", "Forget the token that `login` saved"),
    "run": ("run:main", "Run one command as a job, and follow its output"),
    "condor_submit": ("submit:main", "Queue the jobs of a submit file"),
    "condor_q": ("queue:main", "List the jobs in the queue"),
    "condor_watch_q": ("watch:main", "Watch the progress of jobs"),
    "condor_history": ("history:main", "List the jobs that have left the queue"),
    "condor_status": ("status:main", "List the pool's slots"),
    "condor_wait": ("wait:main", "Wait until a user log shows that jobs have ended"),
    "condor_hold": ("actions:hold", "Stop jobs and keep them from running"),
    "condor_release": ("actions:release", "Let held jobs run again"),
    "condor_rm": ("actions:remove", "Remove jobs"),
    "condor_suspend": ("actions:suspend", "Freeze running jobs"),
    "condor_continue": ("actions:resume", "Let suspended jobs go on"),
    "condor_vacate_job": ("actions:vacate", "Take jobs off their machines, to start again"),
    "condor_qedit": ("edit:qedit", "Change attributes of queued jobs"),
    "condor_prio": ("edit:prio", "Change the priority of queued jobs"),
    "condor_config_val": ("config_val:main", "Show the pool's settings"),
    "condor_version": ("version:main", "Show the version"),
}

"""Who may use each route. A route with no line here fails test_routes.py.

The key is the route's name, or its path if it has none. `Rule` gives what a call needs besides the usual
arguments (see `World.arguments`), so that it gets as far as the check of who is calling.
"""

from dataclasses import dataclass, field

ADMINS = frozenset({"admin"})
OPERATORS = ADMINS | {"operator"}
OWNER = OPERATORS | {"owner"}
"""Of the job or submission that the call names."""
USERS = OWNER | {"other user"}
ANYONE = USERS | {"anonymous", "agent", "other agent", "read-only token"}
SELF = frozenset({"owner"})
"""A token, a template or an upload is its owner's alone."""
AGENT = frozenset({"agent"})
"""Of the machine that has the run."""


@dataclass(frozen=True)
class Rule:
    who: frozenset
    body: dict = field(default_factory=dict)
    query: str = ""
    arguments: dict = field(default_factory=dict)
    """For the path. A value that names one of the world's arguments stands for that one."""
    only_reads: bool = False
    """A POST that is open to a read-only token."""
    needs_full_token: bool = False
    """A GET that is not."""
    takes_tokens: bool = False
    """As every route under /api/ does."""


JOB = {"description": "executable = /bin/true\nqueue"}
DAG = {"submission_id": "dag", "id": "dag"}
FILE = {"name": "file"}
KNOB = {"name": "NUM_CPUS"}

RULES = {
    # Signing in, and one's own account
    "sign-in": ANYONE,
    "sign-out": ANYONE,
    "choose-password": ANYONE,
    "account": USERS,
    "time-zone": USERS,
    "spool-clear": USERS,
    "delete-files": OWNER,
    "token-make": USERS,
    "token-revoke": SELF,
    "ec2-keys": USERS,
    "ec2-keys-forget": USERS,
    "webhook": USERS,
    "recent-notices": USERS,
    # Monitoring
    "health": ANYONE,
    "readiness": ANYONE,
    "status": USERS,
    "metrics": Rule(USERS, takes_tokens=True),
    # Pages
    "overview": USERS,
    "attention": Rule(USERS, query="kind=held"),
    "search": Rule(USERS, query="q=1.0"),
    "submissions": USERS,
    "submission": USERS,
    "dismiss-failures": OWNER,
    "jobs": USERS,
    "export-jobs": USERS,
    "act-on-jobs": Rule(USERS, query="id=1.1"),
    "check-attribute": USERS,
    "job": OWNER,
    "job-attributes": OWNER,
    "job-terminal": SELF,
    "job-files": OWNER,
    "open-app": Rule(SELF, arguments={"label": "1.1"}),
    "job-processes": SELF,
    "job-folder": SELF,
    "job-view-file": Rule(SELF, query="path=a"),
    "job-output": Rule(OWNER, arguments={"name": "stdout"}),
    "act-on-job": OWNER,
    "fix-job": OWNER,
    "extend-job": OWNER,
    "end-job": OWNER,
    "error-tail": OWNER,
    "retry-dag": Rule(OWNER, arguments=DAG),
    "submit-dag-again": Rule(OWNER, arguments=DAG),
    "dag-files": Rule(OWNER, arguments=DAG),
    "dag-file-editor": Rule(OWNER, query="name=a.dag", arguments=DAG),
    "dag-file-places": Rule(OWNER, arguments=DAG),
    "submit": USERS,
    "submit-queue": USERS,
    "submit-for-owner": OWNER,
    "submit-preview": USERS,
    "submit-as-file": USERS,
    "submit-files": USERS,
    "submit-copy-files": OWNER,
    "submit-dag": USERS,
    "submit-dag-preview": USERS,
    "submit-dag-queue": USERS,
    "template-save": USERS,
    "template-delete": SELF,
    "interactive": USERS,
    "start-app": Rule(USERS, arguments={"name": "terminal"}),
    "slots": USERS,
    "machines": USERS,
    "machine": USERS,
    "machine-add": ADMINS,
    "machine-drain": OPERATORS,
    "machine-off": OPERATORS,
    "machine-on": OPERATORS,
    "machine-remove": OPERATORS,
    "sharing": USERS,
    "sharing-users": USERS,
    "sharing-limits": USERS,
    "sharing-cycles": USERS,
    "sharing-usage": USERS,
    "sharing-usage-csv": USERS,
    # REST: submissions and DAGs
    "api:openapi-json": ANYONE,
    "api:openapi-view": ANYONE,
    "api:api-root": frozenset(),
    "api:submit": Rule(USERS, JOB),
    "api:preview_submission": Rule(USERS, JOB, only_reads=True),
    "api:list_submissions": USERS,
    "api:get_submission": USERS,
    "api:wait_for_submission": Rule(USERS, query="timeout=0"),
    "api:explain_submission": USERS,
    "api:describe_submission": OWNER,
    "api:rerun_failed": OWNER,
    "api:dismiss_failures": OWNER,
    "api:submit_dag": USERS,
    "api:get_dag": Rule(OWNER, arguments=DAG),
    "api:list_nodes": Rule(OWNER, arguments=DAG),
    "api:retry_dag": Rule(OWNER, arguments=DAG),
    "api:resubmit_dag": Rule(OWNER, arguments=DAG),
    "api:list_dag_files": Rule(OWNER, arguments=DAG),
    "api:download_dag_file": Rule(OWNER, arguments=DAG | {"name": "a.dag"}),
    "api:list_templates": USERS,
    "api:save_template": USERS,
    "api:get_template": SELF,
    "api:copy_template_files": SELF,
    "api:delete_template": SELF,
    # REST: jobs
    "api:query_jobs": Rule(USERS, {"scope": "all"}, only_reads=True),
    "api:search_jobs": Rule(USERS, {"text": "sleep"}, only_reads=True),
    "api:count_jobs": Rule(USERS, only_reads=True),
    "api:act_on_jobs": Rule(USERS, {"all": True}),
    "api:get_job": OWNER,
    "api:describe_job": OWNER,
    "api:explain_job": OWNER,
    "api:get_time_left": OWNER,
    "api:extend_job": OWNER,
    "api:end_job": OWNER,
    "api:list_job_events": OWNER,
    "api:list_job_runs": OWNER,
    "api:hold_job": OWNER,
    "api:release_job": OWNER,
    "api:remove_job": OWNER,
    "api:forget_job": OWNER,
    "api:suspend_job": OWNER,
    "api:continue_job": OWNER,
    "api:vacate_job": OWNER,
    "api:edit_job": Rule(OWNER, {"attributes": {"Colour": "1"}}),
    "api:priority_job": Rule(OWNER, {"set": 1}),
    "api:poll_events": USERS,
    "api:stream_events": Rule(USERS, query="seconds=0"),
    # REST: apps
    "api:list_apps": USERS,
    "api:start_app": Rule(USERS, arguments={"name": "terminal"}),
    "api:list_app_jobs": USERS,
    "api:get_app_job": OWNER,
    # REST: files
    "api:begin_upload": USERS,
    "api:get_upload": SELF,
    "api:upload_file": Rule(SELF, arguments=FILE),
    "api:upload_bundle": SELF,
    "api:delete_uploaded_file": Rule(SELF, arguments=FILE),
    "api:spool_inputs": OWNER,
    "api:add_input": OWNER,
    "api:discard_input": OWNER,
    "api:read_output": OWNER,
    "api:read_running_file": Rule(OWNER, arguments=FILE),
    "api:follow_output": Rule(OWNER, {"positions": {"stdout": {}}}, only_reads=True),
    "api:list_processes": Rule(SELF, needs_full_token=True),
    "api:list_folder": Rule(SELF, needs_full_token=True),
    "api:read_in_folder": Rule(SELF, arguments=FILE, needs_full_token=True),
    "api:list_files": OWNER,
    "api:download_file": Rule(OWNER, arguments=FILE),
    "api:fetch_outputs": OWNER,
    "api:zip_outputs": OWNER,
    "api:delete_files": OWNER,
    # REST: the pool
    "api:get_pool": USERS,
    "api:check_pool": ADMINS,
    "api:list_samples": USERS,
    "api:list_troubles": USERS,
    "api:query_slots": Rule(USERS, only_reads=True),
    "api:list_machines": USERS,
    "api:get_machine": USERS,
    "api:add_machine": Rule(ADMINS, {"name": "new"}),
    "api:drain_machine": OPERATORS,
    "api:cancel_machine_drain": OPERATORS,
    "api:turn_machine_off": OPERATORS,
    "api:turn_machine_on": OPERATORS,
    "api:remove_machine": OPERATORS,
    "api:reschedule": USERS,
    "api:list_groups": USERS,
    "api:list_limits": USERS,
    "api:list_cycles": USERS,
    "api:get_usage": Rule(USERS, query="since=0&until=4000000000"),
    "api:list_priorities": USERS,
    "api:change_priority": Rule(ADMINS, {"submitter": "ada", "factor": 2}),
    "api:reset_usage": Rule(ADMINS, {"submitter": None}),
    # REST: configuration and accounts
    "api:get_knob": Rule(USERS, arguments=KNOB),
    "api:set_knob": Rule(ADMINS, {"value": "2"}, arguments=KNOB),
    "api:unset_knob": Rule(ADMINS, arguments=KNOB),
    "api:export_configuration": ADMINS,
    "api:change_configuration": Rule(ADMINS, {"knobs": {"NUM_CPUS": "2"}}),
    "api:import_configuration": Rule(ADMINS, {"text": "NUM_CPUS = 2", "dry_run": True}),
    "api:list_configuration_changes": ADMINS,
    "api:list_snapshots": ADMINS,
    "api:take_snapshot": Rule(ADMINS, {"name": "new"}),
    "api:get_snapshot": ADMINS,
    "api:delete_snapshot": ADMINS,
    "api:restore_snapshot": ADMINS,
    "api:get_account": USERS,
    "api:change_account": USERS,
    "api:get_spool_use": USERS,
    "api:clear_spool": USERS,
    "api:list_pools": USERS,
    "api:get_ec2_keys": USERS,
    "api:save_ec2_keys": USERS,
    "api:forget_ec2_keys": USERS,
    "api:get_webhook": USERS,
    "api:set_webhook": USERS,
    "api:remove_webhook": USERS,
    "api:try_webhook": USERS,
    "api:list_notices": USERS,
    "api:list_tokens": USERS,
    "api:make_token": USERS,
    "api:revoke_token": SELF,
    "api:list_users": ADMINS,
    "api:invite_user": Rule(ADMINS, {"username": "new"}),
    "api:change_user": ADMINS,
    "api:reset_password": ADMINS,
    # Agents' transfers
    "agent/runs/<int:run>/inputs": AGENT,
    "agent/runs/<int:run>/image": AGENT,
    "agent/runs/<int:run>/outputs": AGENT,
    "agent/runs/<int:run>/requests/<int:agent_request>": AGENT,
    "agent/runs/<int:run>/work": AGENT,
    "agent/runs/<int:run>/earlier-work": AGENT,
    "agent/runs/<int:run>/undelivered": AGENT,
    "agent/runs/<int:run>/redelivery": AGENT,
    "agent/runs/<int:run>/kept-outputs": AGENT,
    "agent/runs/<int:run>/credentials": AGENT,
    "agent/requests/<int:agent_request>/bundle": AGENT,
    "agent/requests/<int:agent_request>/answer": AGENT,
    # The admin site
    "admin:logout": ANYONE,
    "admin:index": ADMINS,
    "admin:login": ADMINS,
    "admin:app_list": ADMINS,
    "admin:autocomplete": ADMINS,
    "admin:jsi18n": ADMINS,
    "admin:view_on_site": ADMINS,
    "admin:password_change": ADMINS,
    "admin:password_change_done": ADMINS,
    "admin:auth_user_password_change": ADMINS,
    "admin:reset-password": ADMINS,
    "admin:records": ADMINS,
    "admin:import": ADMINS,
    "admin:take-over": ADMINS,
    "admin:export": ADMINS,
    "admin:settings": ADMINS,
    "admin:restore_snapshot": ADMINS,
    "admin:download_snapshot": ADMINS,
    "admin:admin/(?P<url>.*)$": ADMINS,
}

_ADMINS_MODELS = """
    app appjob interactiverun
    accountinggroup attachedpool cluster concurrencylimit configurationchange configurationsnapshot dag
    drain agentrequest event histogram inlinedescription job keptoutputs keyring launch machine machinetag
    negotiationcycle node notification poolowner poolstate remotecall remotecluster remoteslot remoteusage
    reservation run sample schedd serverprocess setting autocluster siterule slot submission submittemplate
    submitter token upload usageperiod user userpriority watch webhook clockstep hostclock bulkaction
"""
for model in _ADMINS_MODELS.split():  # the routes that Django gives each
    for view in ("changelist", "add", "change", "delete", "history"):
        RULES[f"admin:scheduler_{model}_{view}"] = ADMINS
    RULES[f"admin:admin/scheduler/{model}/<path:object_id>/"] = ADMINS

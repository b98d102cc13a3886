from django.db import migrations

from scheduler.migrations._operations import SetHelpTexts

TEXTS = {
    "agentrequest": {
        "expires_at": "After this, nobody waits for the answer.",
        "run": "The run whose files it moves.",
        "wakes": "The task to wake when the answer arrives.",
    },
    "autocluster": {
        "group": "The group as its jobs spell it, configured or not.",
        "handover_terms": "A Permit: which slots may be handed over, and to which jobs.",
        "handover_until": "Until then, a run that ends may hand its slot to the next job.",
        "user": "The user that its jobs ask to charge.",
    },
    "clockstep": {
        "at": "When it happened, by the clock after the jump.",
    },
    "cluster": {
        "let_in": "If throttled: the ProcId of the next job to enter the queue.",
    },
    "dag": {
        "dismissed": "A user has dismissed its failure from the overview.",
        "due_at": "The engine makes a pass over it at this time, even if no job has changed.",
        "jobs": "Job counts, summed over every attempt of every node.",
        "postponed_until": "After an error, the engine skips it until this time.",
        "resumed_from": "The number of the rescue file that it started from, or 0.",
        "size": "The number of its nodes, not counting joins.",
        "throttles": "For each category: its limit, and its ready and queued nodes.",
        "warnings": "Warnings about its nodes' submit files.",
    },
    "event": {
        "state": "The job's state after the event.",
    },
    "histogram": {
        "counted_through": "For one that is computed from rows: the last id counted.",
    },
    "hostclock": {
        "first_offset": "That offset as it would have been before any ClockStep.",
        "offset": "Its wall-clock time minus its steady time, as last seen.",
    },
    "inlinedescription": {
        "id": "Made from its number by Dag.node_key.",
    },
    "job": {
        "cpus": "The CPUs given to its latest run.",
        "has_policy": "The policy sweep must evaluate it.",
        "looping": "Its rules keep holding and releasing it.",
        "mirror_digest": "A hash of the ad that its schedd last sent.",
        "user_cpu": "CPU seconds of its latest run.",
        "wall_seconds": "Summed over all of its ended runs.",
    },
    "launch": {
        "closing": "Its job no longer needs it, so it is being cleaned up.",
        "failures": "Consecutive failed calls.",
        "job_state": "Its job's state at the last poll. A change makes a poll due.",
        "missing_since": "Since when its resource has not listed it.",
        "token": "Sent with the job, so that it can be found again after a crash.",
        "tried_at": "When the last call that may have created it was made.",
        "trouble": "The error of the latest failed call.",
        "unreachable_since": "Since when its resource has failed or refused calls.",
    },
    "node": {
        "category": "Blank unless the category has a MAXJOBS limit.",
        "children": "The numbers of its children.",
        "outcome": "Exit codes of the latest attempt's scripts and job.",
        "parent_names": "Its parents' names, or blank if they are very many.",
        "stale": "A job that it waits for has changed since the tally was counted.",
        "tally": "Counts of the latest attempt's jobs.",
    },
    "notification": {
        "delivered_to": "The recipients that the mail server accepted.",
        "error": "The error of the latest try.",
        "key": "The same in every try, so that a receiver can drop repeats.",
    },
    "poolstate": {
        "identity": "The pool's id, which its spool, agents and launches also hold.",
        "last_pruned_event": "The highest id of an event that has been pruned.",
    },
    "remotecluster": {
        "batch": "Shared by the clusters of one submission.",
    },
    "remoteslot": {
        "ad": "Its ad when wholly free, with only the attributes that matching reads.",
    },
    "run": {
        "checked_at": "Policy has waited since then for the agent to confirm that it is still running.",
        "doubted": "It failed, and it is not yet known if the job or the machine is to blame.",
        "excused": "Its failure does not count against its job, which was requeued.",
    },
    "slot": {
        "ad": "Its ad when wholly free.",
    },
    "submission": {
        "controllers": "Its unfinished DAG controllers, which the totals omit.",
        "files_deleted": "Its spooled files were deleted on request.",
        "request_digest": "A hash of the request that had that key.",
        "unknown": "Mirrored jobs whose ending is not known.",
    },
    "submitter": {
        "weighted_seconds": "Its total usage, in seconds of slot weight.",
    },
    "usageperiod": {
        "real_priority": "The submitter's real priority at that moment.",
    },
    "watch": {
        "alerted": "Its one notification of needing attention has been created.",
        "mail_success": "If false, only holds and failures are mailed.",
        "not_before": "When to check again whether a hold or a failure has lasted.",
    },
}


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0025_protocol_2")]

    operations = [SetHelpTexts(TEXTS)]

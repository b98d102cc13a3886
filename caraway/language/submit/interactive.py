"""Turning a description into that of one interactive job, as `condor_submit -interactive` does."""

from __future__ import annotations

from caraway.language.arguments import join_arguments
from caraway.language.interactive import FOR_A_COMMAND, WAITING_SCRIPT
from caraway.language.submit import paths
from caraway.language.submit.commands.files import transfer_mode
from caraway.language.submit.description import Description, Setting
from caraway.language.submit.job import Job, trial_context
from caraway.language.submit.macros import literal_text

DEFAULTS = ("request_memory = 512", "description = interactive job", "transfer_output_folders = true")
"""Lines that come before the user's own."""
MARKS = (f"+{FOR_A_COMMAND} = true", "+InteractiveJob = true")
"""Lines that come after them."""
_KEPT_UNIVERSES = ("container", "docker")


def as_interactive(description: Description) -> Description:
    """The description's first job, with a program that only waits. Its own arrives as an input."""
    job = Job(description, trial_context())
    first = next(job.statements(), None)
    if first is None:
        return description
    next(job.procs(first))
    changes = {
        "executable": "/bin/sh",
        "transfer_executable": "false",
        "shell": "",
        # The files that these name may hold what the failed run that is being debugged printed
        "output": "/dev/null",
        "error": "/dev/null",
        "arguments": literal_text(join_arguments(["-c", WAITING_SCRIPT])),
    }
    if job.command("universe").lower() not in _KEPT_UNIVERSES:
        changes |= {"universe": "vanilla", "grid_resource": ""}
    if paths.transfers_executable(job) and transfer_mode(job)[0] != "NO":
        names = [*paths.file_list(job, "transfer_input_files"), paths.local_executable(job)]
        changes["transfer_input_files"] = literal_text(",".join(dict.fromkeys(names)))
    up_to_first = description.statements[: description.statements.index(first) + 1]
    settings = [setting for statement in up_to_first for setting in statement.settings]
    settings += [Setting(name, value) for name, value in changes.items()]
    only = first._replace(settings=settings, repeats=1, rows=first.rows and first.rows[:1])
    return description._replace(statements=[only])

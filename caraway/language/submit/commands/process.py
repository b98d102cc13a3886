"""What the job's process is given: arguments, environment and signals."""

from __future__ import annotations

from signal import Signals

from caraway.errors import BadInput
from caraway.language.arguments import environment_text, join_new, written_arguments, written_environment
from caraway.language.submit.commands.universes import VANILLA, universe_number
from caraway.language.submit.environment import inherited
from caraway.language.submit.job import Job
from caraway.language.values import Ad, quote

_SIGNAL_COMMANDS = {"kill_sig": "KillSig", "hold_kill_sig": "HoldKillSig", "remove_kill_sig": "RemoveKillSig"}


def arguments(job: Job) -> Ad:
    """Args for the old syntax or Arguments for the new, as HTCondor chooses. `shell` overrides both."""
    if script := job.command("shell"):
        return {"Arguments": quote(join_new(["-c", script]))}
    value = job.command("arguments")
    try:
        words = written_arguments(value)
    except BadInput as error:
        raise job.error("arguments", error.cause) from None
    if value and value[0] != '"':
        return {"Args": quote(" ".join(words))}
    return {"Arguments": quote(join_new(words))}


def environment(job: Job) -> Ad:
    """Env if `env` was given in the old syntax and that can hold the values. Otherwise Environment."""
    old = job.command("env")
    new = job.command("environment")
    if old and new:
        job.warn("env", "environment overrides env. Remove one of the two.")
    variables = inherited(job) | job.converted("environment" if new else "env", written_environment)
    if old and not old.startswith('"') and not any(";" in value for value in variables.values()):
        return {
            "Env": quote(";".join(f"{name}={variables[name]}" for name in sorted(variables))),
            "EnvDelim": '";"',
        }
    return {"Environment": quote(environment_text(variables))}


def _signal_name(text: str) -> str:
    name = text.upper()
    for known in Signals:
        if name in (known.name, known.name.removeprefix("SIG"), str(known.value)):
            return known.name
    raise BadInput("there is no such signal")


def signals(job: Job) -> Ad:
    ad = {} if universe_number(job) == VANILLA else {"KillSig": '"SIGTERM"'}
    for command, attribute in _SIGNAL_COMMANDS.items():
        if job.command(command):
            ad[attribute] = quote(job.converted(command, _signal_name))
    return ad

"""Retries, deferral and cron."""

from __future__ import annotations

import math
import re
from functools import partial

from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.submit.commands.expressions import expression
from caraway.language.submit.commands.table import KNOBS
from caraway.language.submit.job import Job
from caraway.language.values import Ad, Expr, constant, quote

_CRON_FIELDS = {
    "cron_minute": ("CronMinute", 0, 59),
    "cron_hour": ("CronHour", 0, 23),
    "cron_day_of_month": ("CronDayOfMonth", 1, 31),
    "cron_month": ("CronMonth", 1, 12),
    "cron_day_of_week": ("CronDayOfWeek", 0, 7),
}
_CRON_PART = re.compile(r"\s*(?:\*|(\d{1,2})(?:-(\d{1,2}))?)(?:/0?[1-9]\d?)?\s*", re.ASCII)
_ARITHMETIC = re.compile(r"[-+*/() 0-9]+")
_STRING_OR_TIME_CALL = re.compile(r'("(?:[^"\\]|\\.)*")|\btime\(\)', re.IGNORECASE)


def _or_operand(text: str) -> str:
    """The expression, in brackets if it has a ?: operator, which binds more loosely than ||."""
    return f"({text})" if re.search(r"(?<!=)\?", text) else text


def retries(job: Job) -> Ad:
    """Turn `max_retries`, `retry_until` and `success_exit_code` into an OnExitRemove expression."""
    until = expression(job, "retry_until")
    if not (until or job.command("max_retries") or job.command("success_exit_code")):
        return {}
    limit = job.context.knobs.get("DEFAULT_JOB_MAX_RETRIES", KNOBS["DEFAULT_JOB_MAX_RETRIES"])
    ad = {"JobMaxRetries": str(job.integer("max_retries")) if job.command("max_retries") else limit}
    conditions = ["NumJobCompletions > JobMaxRetries", "ExitCode =?= 0"]
    if job.command("success_exit_code"):
        ad["JobSuccessExitCode"] = str(job.integer("success_exit_code"))
        conditions[1] = "ExitCode =?= JobSuccessExitCode"
    if until:
        value = classads.evaluate(until) if _ARITHMETIC.fullmatch(until) else constant(until)
        if not isinstance(value, int | Expr):
            raise job.error("retry_until", "it must be an exit code or a condition")
        conditions.append(f"ExitCode =?= {value}" if type(value) is int else _or_operand(until))
    if own := expression(job, "on_exit_remove"):
        conditions.append(_or_operand(own))
    return ad | {
        "OnExitRemove": " || ".join(conditions),
        "OnExitHold": expression(job, "on_exit_hold") or "false",
    }


def _cron_field(text: str, lowest: int, highest: int) -> str:
    for part in text.strip('"').split(","):
        match = _CRON_PART.fullmatch(part)
        if not match:
            raise BadInput("write *, a number or a range, perhaps with a /step, or a list of those")
        bounds = [lowest, *(int(bound) for bound in match.groups() if bound), highest]
        if bounds != sorted(bounds):
            raise BadInput(f"numbers run from {lowest} to {highest}, and a range from low to high")
    return quote(text.strip('"'))


def _seconds(job: Job, *commands: str) -> str:
    """The value of the first of these commands that is set, or ""."""
    for command in commands:
        if text := expression(job, command):
            value = constant(text)
            if not isinstance(value, Expr) and (type(value) is not int or value < 0):
                raise job.error(command, "it must be a whole number of seconds, and not negative")
            return text
    return ""


def _fixed_time(job: Job, command: str) -> str:
    """Evaluate a deferral time once, at submission, so that `CurrentTime + 60` does not keep moving."""
    now = str(job.context.now)
    text = _STRING_OR_TIME_CALL.sub(lambda match: match[1] or now, expression(job, command))
    known = {"currenttime": now, "qdate": now, "enteredcurrentstatus": now}
    known["clusterid"] = str(job.context.cluster_id)
    pending = list(classads.own_references(text))
    while pending:
        name = pending.pop()
        if name not in known:
            own = job.macro(name) if name == "procid" else expression(job, f"my.{name}")
            known[name] = own or "undefined"
            pending += classads.own_references(known[name])
    classads.check(text, known, "deferral_time")
    value = classads.evaluate(text, known)
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 2**40:
        raise job.error(command, "it must give a time in seconds since 1970, such as (CurrentTime + 60)")
    return str(math.ceil(value))


def deferral(job: Job) -> Ad:
    ad = Ad()
    for command, (attribute, lowest, highest) in _CRON_FIELDS.items():
        if job.command(command):
            ad[attribute] = job.converted(command, partial(_cron_field, lowest=lowest, highest=highest))
    for command in ("deferral_time", "my.deferraltime"):
        if job.command(command):
            ad["DeferralTime"] = _fixed_time(job, command)
    if ad:
        ad["DeferralWindow"] = _seconds(job, "cron_window", "deferral_window") or "0"
        ad["DeferralPrepTime"] = _seconds(job, "cron_prep_time", "deferral_prep_time") or "300"
    return ad

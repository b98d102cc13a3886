"""The actions that the pages offer on jobs, and the form of their dialog."""

from __future__ import annotations

import re
from typing import NamedTuple

from django import forms

from caraway.errors import BadInput
from caraway.language.old_strings import from_old
from console.common.forms import PageForm, key_field
from scheduler.jobs import amounts
from scheduler.operations import actions
from scheduler.operations.actions import Action
from scheduler.policy.rules import MAX_REASON

MORE_MEMORY = "more-memory"


class PageAction(NamedTuple):
    """An action as its dialog words it."""

    question: str
    """With {} where the jobs are named."""
    button: str
    done: str
    meaning: str
    needs: tuple[str, ...] = ()
    """The fields of ActionForm that must be filled in."""
    reads: tuple[str, ...] = ()
    """The attributes whose highest value the dialog bases its suggestion on."""


def _simple_action(verb: str, done: str, meaning: str) -> PageAction:
    return PageAction(f"{verb} {{}}?", verb, done, meaning)


ACTIONS = {
    "hold": _simple_action(
        "Hold", "Held", "Running jobs are stopped, and start afresh when they are released."
    ),
    "release": _simple_action("Release", "Released", "Held jobs go back to waiting for a machine."),
    "remove": _simple_action("Remove", "Removed", "Running jobs are stopped. This cannot be undone."),
    "suspend": _simple_action("Suspend", "Suspended", "Running jobs are frozen, and keep their slots."),
    "continue": _simple_action("Continue", "Continued", "Suspended jobs go on from where they were."),
    "vacate": _simple_action("Vacate", "Vacated", "Running jobs are stopped, and wait for a machine again."),
    "priority": PageAction(
        "Set the priority of {}",
        "Set priority",
        "Changed",
        "Among one user's jobs, a higher priority starts first.",
        ("priority",),
        ("JobPrio",),
    ),
    "edit": PageAction(
        "Set an attribute of {}",
        "Set attribute",
        "Changed",
        "It applies from a job's next run.",
        ("name", "value"),
    ),
    MORE_MEMORY: PageAction(
        "Release {} with more memory",
        "Release",
        "Released",
        "A larger request may wait longer for a machine.",
        ("memory",),
        ("RequestMemory", "MemoryUsage"),
    ),
}


class ActionForm(PageForm):
    reason = forms.CharField(max_length=MAX_REASON, required=False)
    priority = forms.IntegerField(required=False)
    memory = forms.CharField(max_length=40, required=False)
    name = forms.CharField(required=False)
    value = forms.CharField(required=False)
    total = key_field()
    cursor = forms.CharField(required=False)
    nonce = forms.CharField(max_length=64, required=False)
    """Tells one opening of the dialog from another."""
    jobs = forms.CharField(required=False)
    """The signed list of the jobs that the dialog counted. Later matches are left alone."""

    def clean_memory(self) -> str:
        megabytes = amounts.without_unit("RequestMemory", self.cleaned_data["memory"])
        if megabytes and not re.fullmatch(r"[1-9][0-9]{0,11}", megabytes):
            raise BadInput("Give the memory as a size above zero, such as 4096 or 4GB.")
        return megabytes

    def request(self, name: str) -> actions.Request:
        values = self.checked()
        for needed in ACTIONS[name].needs:
            if values[needed] in (None, ""):
                raise BadInput(f"Give the {needed}.")
        if name == MORE_MEMORY:
            memory = {"RequestMemory": values["memory"]}
            return actions.Request(Action.RELEASE, values["reason"], attributes=memory)
        edits = {values["name"]: from_old(values["value"])} if name == "edit" else {}
        return actions.Request(Action(name), values["reason"], attributes=edits, set=values["priority"])

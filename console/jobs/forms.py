"""The actions that the pages offer on jobs, and the form of their dialog."""

from __future__ import annotations

from typing import NamedTuple

from django import forms

from caraway.errors import BadInput
from caraway.language.old_strings import from_old
from console.common.forms import PageForm, key_field
from scheduler.operations import actions
from scheduler.operations.actions import Action
from scheduler.policy.rules import MAX_REASON

MORE_MEMORY = "more-memory"


class Offer(NamedTuple):
    question: str
    button: str
    done: str
    meaning: str
    needs: tuple[str, ...] = ()
    """Fields of the form."""
    reads: tuple[str, ...] = ()
    """Attributes, from whose highest value the form suggests one."""


def _plain(verb: str, done: str, meaning: str) -> Offer:
    return Offer(f"{verb} {{}}?", verb, done, meaning)


OFFERS = {
    "hold": _plain("Hold", "Held", "Running jobs are stopped, and start afresh when they are released."),
    "release": _plain("Release", "Released", "Held jobs go back to waiting for a machine."),
    "remove": _plain("Remove", "Removed", "Running jobs are stopped. This cannot be undone."),
    "suspend": _plain("Suspend", "Suspended", "Running jobs are frozen, and keep their slots."),
    "continue": _plain("Continue", "Continued", "Suspended jobs go on from where they were."),
    "vacate": _plain("Vacate", "Vacated", "Running jobs are stopped, and wait for a machine again."),
    "priority": Offer(
        "Set the priority of {}",
        "Set priority",
        "Changed",
        "Among one user's jobs, a higher priority starts first.",
        ("priority",),
        ("JobPrio",),
    ),
    "edit": Offer(
        "Set an attribute of {}",
        "Set attribute",
        "Changed",
        "It applies from a job's next run.",
        ("name", "value"),
    ),
    MORE_MEMORY: Offer(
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
    memory = forms.IntegerField(min_value=1, max_value=2**40, required=False)
    name = forms.CharField(required=False)
    value = forms.CharField(required=False)
    total = key_field()
    cursor = forms.CharField(required=False)
    jobs = forms.CharField(required=False)
    """Those that the confirmation counted. Any that have come to match since are left alone."""

    def request(self, word: str) -> actions.Request:
        given = self.checked()
        for needed in OFFERS[word].needs:
            if given[needed] in (None, ""):
                raise BadInput(f"Give the {needed}.")
        if word == MORE_MEMORY:
            memory = {"RequestMemory": str(given["memory"])}
            return actions.Request(Action.RELEASE, given["reason"], attributes=memory)
        edits = {given["name"]: from_old(given["value"])} if word == "edit" else {}
        return actions.Request(Action(word), given["reason"], attributes=edits, set=given["priority"])

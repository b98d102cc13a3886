"""The forms that add a machine, and that drain one or turn it off."""

from __future__ import annotations

from django import forms

from scheduler.models import Drain
from scheduler.operations import drains


class MachineForm(forms.Form):
    name = forms.CharField(
        widget=forms.TextInput({"placeholder": "node1", "autofocus": True, "autocomplete": "off"}),
        help_text="Its host name is best.",
    )
    file_system_domain = forms.CharField(
        label="Shared file system",
        required=False,
        help_text="Machines with the same name here use each other's files directly. Leave it empty if this "
        "one shares none.",
    )
    is_access_point = forms.BooleanField(
        label="People will run condor_submit on it",
        required=False,
        help_text="Its agent then reads and writes their files there.",
    )


class DrainForm(forms.Form):
    pace = forms.ChoiceField(label="Its running jobs", choices=Drain.Pace, initial=Drain.Pace.PEACEFUL)
    reason = forms.CharField(required=False, max_length=drains.MAX_REASON)
    resume = forms.BooleanField(label="Take jobs again once it is empty", required=False)

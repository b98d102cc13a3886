"""The form in which a user chooses how an app is to run."""

from __future__ import annotations

from typing import Any

from django import forms

from console.common.forms import PageForm
from scheduler.config import knobs
from scheduler.jobs.ads import JobAd
from scheduler.models import User
from scheduler.operations import apps
from scheduler.submit.apps import HOME, LATEST, MAX_PACKAGES_LENGTH, NEW

MAX_AMOUNT = 1_000_000
_CODE = {"class": "mono", "spellcheck": "false", "autocapitalize": "off", "placeholder": "None"}


class StartForm(PageForm):
    cpus = forms.IntegerField(label="Cores", min_value=1, max_value=MAX_AMOUNT)
    memory = forms.CharField(label="Memory", max_length=100)
    gpus = forms.IntegerField(label="GPUs", min_value=0, max_value=MAX_AMOUNT, required=False)
    hours = forms.FloatField(label="Hours", min_value=0.01, max_value=MAX_AMOUNT, required=False)
    folder = forms.CharField(label="Start in", max_length=40, widget=forms.Select)
    image = forms.CharField(
        label="Container image",
        max_length=1000,
        required=False,
        widget=forms.TextInput(_CODE),
        help_text="Such as <code>docker://quay.io/jupyter/scipy-notebook</code>. It must have the app.",
    )
    packages = forms.CharField(
        label="Or an environment",
        max_length=MAX_PACKAGES_LENGTH,
        required=False,
        widget=forms.Textarea(_CODE | {"rows": 3}),
        help_text="Packages, as in a <code>requirements.txt</code> or an <code>environment.yml</code>.",
    )

    def clean_gpus(self) -> Any:
        return self.cleaned_data["gpus"] or 0

    def offer_to(self, user: User) -> None:
        """Fill in the folders that the user can choose, and the pool's default time."""
        folders = [(HOME, "Your home folder")] if apps.home_domains(user) else []
        folders += [(LATEST, "The files that you last left in this app"), (NEW, "An empty folder")]
        for job in filter(apps.has_files, apps.jobs_of(user)):
            folders.append((job.label, f"The files of job {job.label} ({JobAd(job).text('JobBatchName')})"))
        self.fields["folder"].widget.choices = folders
        self.fields["hours"].widget.attrs["placeholder"] = f"{default_seconds() / 3600:g}"


def default_seconds() -> float:
    return knobs().number("INTERACTIVE_DEFAULT_TIME")

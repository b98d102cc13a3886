"""The forms that submit a DAG and change its files, and the address of a DAG's section."""

from __future__ import annotations

from django import forms

from console.common.forms import PageForm, key_field
from scheduler.dags import overview
from scheduler.models.dags import NODES_PER_DAG
from scheduler.models.submissions import MAX_NAME


class UploadForm(PageForm):
    upload = forms.IntegerField(min_value=1, max_value=2**53, required=False, widget=forms.HiddenInput)
    file = forms.CharField(required=False, strip=False)
    name = forms.CharField(max_length=MAX_NAME, required=False, help_text="By default, that of the DAG file.")
    max_jobs = forms.IntegerField(
        label="Most nodes at once",
        min_value=0,
        max_value=10**9,
        required=False,
        help_text="By default, no limit.",
    )


class FilesForm(PageForm):
    upload = key_field()
    folder = forms.CharField(label="Into the folder", max_length=2000, required=False)
    q = forms.CharField(max_length=200, required=False)
    name = forms.CharField(required=False, strip=False)


def _number() -> forms.IntegerField:
    return forms.IntegerField(min_value=0, max_value=NODES_PER_DAG - 1, required=False)


class DagForm(PageForm):
    dag = key_field()
    node = _number()
    layers_from = _number()
    layer = _number()
    nodes = forms.ChoiceField(choices=[(group, group) for group in overview.GROUPS], required=False)
    nodes_from = _number()

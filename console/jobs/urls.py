"""The addresses of the pages of jobs."""

from django.urls import path, re_path

from console.jobs.forms import ACTIONS
from console.jobs.pages import (
    attributes,
    bulk,
    detail,
    export,
    fixes,
    interactive,
    output,
    running,
    table,
    terminal,
)

_JOB = r"^jobs/(?P<label>[0-9]+\.[0-9]+)/"

urlpatterns = [
    path("jobs/", table.jobs, name="jobs"),
    re_path(r"^jobs/export\.(?P<kind>csv|json)$", export.export_jobs, name="export-jobs"),
    re_path(rf"^jobs/actions/(?P<action>{'|'.join(ACTIONS)})/$", bulk.act_on_jobs, name="act-on-jobs"),
    path("jobs/check-attribute/", attributes.check_attribute, name="check-attribute"),
    re_path(rf"{_JOB}$", detail.job, name="job"),
    re_path(rf"{_JOB}attributes/$", attributes.attributes, name="job-attributes"),
    re_path(rf"{_JOB}processes/$", running.processes, name="job-processes"),
    re_path(rf"{_JOB}folder/$", running.folder, name="job-folder"),
    re_path(rf"{_JOB}folder/view/$", running.view_file, name="job-view-file"),
    re_path(rf"{_JOB}files/$", output.files, name="job-files"),
    re_path(rf"{_JOB}(?P<name>stdout|stderr)/$", output.stream, name="job-output"),
    re_path(
        rf"{_JOB}(?P<action>{'|'.join(detail.IMMEDIATE_ACTIONS)})/$", detail.act_on_job, name="act-on-job"
    ),
    re_path(rf"{_JOB}terminal/$", terminal.terminal, name="job-terminal"),
    re_path(rf"{_JOB}extend/$", interactive.extend, name="extend-job"),
    re_path(rf"{_JOB}end/$", interactive.end, name="end-job"),
    path("jobs/<str:label>/fix/", fixes.fix, name="fix-job"),
]

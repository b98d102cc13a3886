from django.urls import include, path, re_path

from console.jobs.pages import attributes, bulk, detail, export, output, table
from console.overview.pages import overview, search
from console.submissions import pages as submissions

_JOB = r"^jobs/(?P<label>[0-9]+\.[0-9]+)/"

urlpatterns = [
    path("", include("console.machines.urls")),
    path("", include("console.dags.urls")),
    path("submit/", include("console.submit.urls")),
    path("", overview.overview, name="overview"),
    path("search/", search.search, name="search"),
    path("submissions/", submissions.submissions, name="submissions"),
    path("submissions/<int:id>/", submissions.submission, name="submission"),
    path("submissions/<int:id>/dismiss/", submissions.dismiss_failures, name="dismiss-failures"),
    path("jobs/", table.jobs, name="jobs"),
    re_path(r"^jobs/export\.(?P<kind>csv|json)$", export.export_jobs, name="export-jobs"),
    re_path(rf"^jobs/actions/(?P<word>{'|'.join(bulk.OFFERS)})/$", bulk.act_on_jobs, name="act-on-jobs"),
    path("jobs/check-attribute/", attributes.check_attribute, name="check-attribute"),
    re_path(rf"{_JOB}$", detail.job, name="job"),
    re_path(rf"{_JOB}attributes/$", attributes.attributes, name="job-attributes"),
    re_path(rf"{_JOB}files/$", output.files, name="job-files"),
    re_path(rf"{_JOB}(?P<name>stdout|stderr)/$", output.stream, name="job-output"),
    re_path(rf"{_JOB}(?P<word>{'|'.join(detail.AT_ONCE)})/$", detail.act_on_job, name="act-on-job"),
]

"""Submissions and their clusters in the admin site. Both are read-only."""

from __future__ import annotations

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from console.common.admin.base import RecordAdmin, preformatted, readable
from console.common.admin.site import site
from console.jobs.admin import JobActionsAdmin
from scheduler.jobs import counts
from scheduler.models import Cluster, Job, Submission


@admin.register(Submission, site=site)
class SubmissionAdmin(JobActionsAdmin):
    list_display = ["id", "name", "owner", readable(Submission, "created_at"), "job_counts"]
    list_display_links = ["id", "name"]
    search_fields = ["name", "owner__username__exact"]
    search_help_text = "Part of a name, or an owner's whole name."

    @admin.display(description="jobs")
    def job_counts(self, submission: Submission) -> str:
        return counts.in_words(counts.of_submission(submission))

    def jobs_of(self, rows: QuerySet[Submission]) -> QuerySet[Job]:
        return Job.objects.filter(submission__in=rows, left_at=None)


@admin.register(Cluster, site=site)
class ClusterAdmin(RecordAdmin):
    list_display = ["id", "submission", "owner", "universe", "size", readable(Cluster, "created_at")]
    list_select_related = ["submission", "owner"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Cluster]:
        return super().get_queryset(request).defer("ad", "source")

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return [field for field in super().get_fields(request, obj) if field != "source"] + ["submit_file"]

    def submit_file(self, cluster: Cluster) -> str:
        return preformatted(cluster.source)

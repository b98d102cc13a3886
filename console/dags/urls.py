"""The addresses of the pages of DAGs."""

from django.urls import path

from console.dags.pages import failures, upload

urlpatterns = [
    path("submit/dag/", upload.page, name="submit-dag"),
    path("submit/dag/preview/", upload.preview, name="submit-dag-preview"),
    path("submit/dag/queue/", upload.submit, name="submit-dag-queue"),
    path("submissions/<int:id>/retry/", failures.retry, name="retry-dag"),
    path("jobs/<label>/error-tail/", failures.error_tail, name="error-tail"),
]

"""The addresses of the pages of DAGs."""

from django.urls import path

from console.dags.pages import failures, files, retry, upload

urlpatterns = [
    path("submit/dag/", upload.page, name="submit-dag"),
    path("submit/dag/preview/", upload.preview, name="submit-dag-preview"),
    path("submit/dag/queue/", upload.submit, name="submit-dag-queue"),
    path("submissions/<int:id>/retry/", retry.retry, name="retry-dag"),
    path("submissions/<int:id>/again/", retry.submit_again, name="submit-dag-again"),
    path("submissions/<int:id>/dag-files/", files.search, name="dag-files"),
    path("submissions/<int:id>/dag-files/editor/", files.editor, name="dag-file-editor"),
    path("submissions/<int:id>/dag-files/places/", files.places, name="dag-file-places"),
    path("jobs/<label>/error-tail/", failures.error_tail, name="error-tail"),
]

"""The addresses of the Submit page."""

from django.urls import path

from console.submit import for_owner, pages, template_pages

urlpatterns = [
    path("submit/", pages.page, name="submit"),
    path("submit/queue/", pages.submit, name="submit-queue"),
    path("submit/for-owner-of/<label>/", for_owner.submit, name="submit-for-owner"),
    path("submit/preview/", pages.preview, name="submit-preview"),
    path("submit/file/", pages.as_file, name="submit-as-file"),
    path("submit/files/", pages.files, name="submit-files"),
    path("submit/files-of/<label>/", pages.copy_files, name="submit-copy-files"),
    path("submit/templates/", template_pages.save, name="template-save"),
    path("submit/templates/<int:template_id>/delete/", template_pages.delete, name="template-delete"),
]

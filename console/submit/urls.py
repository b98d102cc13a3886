from django.urls import path

from console.submit import pages

urlpatterns = [
    path("", pages.page, name="submit"),
    path("queue/", pages.submit, name="submit-queue"),
    path("preview/", pages.preview, name="submit-preview"),
    path("file/", pages.as_file, name="submit-as-file"),
    path("files/", pages.files, name="submit-files"),
    path("files-of/<label>/", pages.copy_files, name="submit-copy-files"),
    path("templates/", pages.save_template, name="template-save"),
    path("templates/<int:template_id>/delete/", pages.delete_template, name="template-delete"),
]

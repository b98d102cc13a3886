from django.urls import path

from console.pages.submit import views

urlpatterns = [
    path("", views.page, name="submit"),
    path("queue/", views.submit, name="submit-queue"),
    path("preview/", views.preview, name="submit-preview"),
    path("file/", views.as_file, name="submit-as-file"),
    path("files/", views.files, name="submit-files"),
    path("files-of/<label>/", views.copy_files, name="submit-copy-files"),
    path("templates/", views.save_template, name="template-save"),
    path("templates/<int:template_id>/delete/", views.delete_template, name="template-delete"),
]

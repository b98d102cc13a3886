"""The addresses of a user's EC2 keys."""

from django.urls import path

from console.remote import pages

urlpatterns = [
    path("account/ec2-keys/", pages.save_keys, name="ec2-keys"),
    path("account/ec2-keys/forget/", pages.forget_keys, name="ec2-keys-forget"),
]

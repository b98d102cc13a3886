"""The console's address for opening an app. Those of the apps' origin are in gateway.py."""

from django.urls import re_path

from console.app_proxy import pages

urlpatterns = [re_path(r"^jobs/(?P<label>[0-9]+\.[0-9]+)/app/$", pages.open_app, name="open-app")]

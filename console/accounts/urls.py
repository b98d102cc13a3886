"""The addresses of the Account page and of signing in."""

from django.contrib.auth.views import LogoutView
from django.urls import path

from console.accounts import pages

urlpatterns = [
    path("sign-in/", pages.sign_in, name="sign-in"),
    path("sign-out/", LogoutView.as_view(next_page="sign-in"), name="sign-out"),
    path("password/<uidb64>/<token>/", pages.ChoosePassword.as_view(), name="choose-password"),
    path("account/", pages.account, name="account"),
    path("account/time-zone/", pages.change_time_zone, name="time-zone"),
]

from django.contrib.auth.views import LogoutView
from django.urls import path

from console.accounts import pages as views
from console.accounts.sign_in_limit import ChoosePassword, sign_in
from console.files import pages as spool
from console.notifications import pages

urlpatterns = [
    path("sign-in/", sign_in, name="sign-in"),
    path("sign-out/", LogoutView.as_view(next_page="sign-in"), name="sign-out"),
    path("password/<uidb64>/<token>/", ChoosePassword.as_view(), name="choose-password"),
    path("account/", views.account, name="account"),
    path("account/time-zone/", views.change_time_zone, name="time-zone"),
    path("account/spool/clear/", spool.clear, name="spool-clear"),
    path("submissions/<int:id>/files/delete/", spool.delete_files, name="delete-files"),
    path("account/tokens/", views.make_token, name="token-make"),
    path("account/tokens/<int:token_id>/revoke/", views.revoke_token, name="token-revoke"),
    path("account/webhook/", pages.webhook, name="webhook"),
    path("account/notices/", pages.recent, name="recent-notices"),
]

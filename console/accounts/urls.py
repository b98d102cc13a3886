from django.contrib.auth.views import LogoutView
from django.urls import path

from console.accounts import views
from console.accounts.sign_in import sign_in

urlpatterns = [
    path("sign-in/", sign_in, name="sign-in"),
    path("sign-out/", LogoutView.as_view(next_page="sign-in"), name="sign-out"),
    path("account/", views.account, name="account"),
    path("account/time-zone/", views.change_time_zone, name="time-zone"),
    path("account/tokens/", views.make_token, name="token-make"),
    path("account/tokens/<int:token_id>/revoke/", views.revoke_token, name="token-revoke"),
]

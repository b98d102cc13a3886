"""The addresses of the API tokens card."""

from django.urls import path

from console.tokens import pages

urlpatterns = [
    path("account/tokens/", pages.make_token, name="token-make"),
    path("account/tokens/<int:token_id>/revoke/", pages.revoke_token, name="token-revoke"),
]

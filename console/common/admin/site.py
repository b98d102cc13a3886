"""The admin site itself: who may enter, the frame around its pages, and how errors are shown."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from django.contrib import admin, messages
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, URLResolver, path, reverse

from caraway.errors import CarawayError
from console.common.admin import menu
from scheduler.models import User

View = Callable[..., HttpResponse]


def admin_of(request: HttpRequest) -> User:
    """The signed-in admin. Every view of the admin site has already checked that there is one."""
    return cast(User, request.user)


class Site(admin.AdminSite):
    site_title = "Caraway"
    index_title = "Administration"
    empty_value_display = "\N{EN DASH}"

    def __init__(self) -> None:
        super().__init__()
        self._pages: list[URLPattern] = []

    def page(self, route: str, name: str) -> Callable[[View], View]:
        """Add a view that belongs to no one model."""

        def add(view: View) -> View:
            self._pages.append(path(route, self.admin_view(view), name=name))
            return view

        return add

    def render(
        self, request: HttpRequest, template: str, title: str, context: dict[str, Any]
    ) -> HttpResponse:
        """Render a page inside the admin site's frame, with its menu."""
        return TemplateResponse(request, template, self.each_context(request) | {"title": title} | context)

    def get_urls(self) -> list[URLResolver | URLPattern]:
        return [*self._pages, *super().get_urls()]

    def has_permission(self, request: HttpRequest) -> bool:
        return request.user.is_active and admin_of(request).is_superuser

    def login(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        """Redirect to the console's sign-in page. The admin site has none of its own."""
        if not request.user.is_authenticated:
            return redirect_to_login(request.GET.get("next", reverse("admin:index")))
        if not self.has_permission(request):
            raise PermissionDenied("Only an admin may use the admin site.")
        return redirect("admin:index")

    def admin_view(self, view: Callable[..., Any], cacheable: bool = False) -> Any:
        @wraps(view)
        def showing_errors(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            try:
                return view(request, *args, **kwargs)
            except CarawayError as error:
                messages.error(request, str(error))
                return redirect(request.get_full_path() if request.method == "POST" else "admin:index")

        return super().admin_view(showing_errors, cacheable)

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        task, entry = menu.locate(request.path)
        place = {"tasks": menu.TASKS, "records": menu.RECORDS, "current_task": task, "current_entry": entry}
        return super().each_context(request) | place

    def app_index(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        """The front page is by task, and not by Django application."""
        return redirect("admin:index")

    def password_change(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        return redirect("account")


site = Site()


@site.page("records/", "records")
def raw_records(request: HttpRequest) -> HttpResponse:
    tables = [table for app in site.get_app_list(request) for table in app["models"]]
    unlisted = [table for table in tables if menu.locate(table["admin_url"])[1] is menu.RECORDS]
    context = {"tables": unlisted, "introduction": f"{menu.RECORDS.about}."}
    return site.render(request, "admin/records.html", menu.RECORDS.label, context)

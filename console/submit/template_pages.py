"""The Submit page's buttons that save and delete templates."""

from __future__ import annotations

from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from caraway.language.prose import counted
from console.common.forms import PageForm, key_field
from console.common.toasts import toast
from console.live.pages import PageRequest
from console.submit import saved_templates
from scheduler.submit import uploads


class SaveForm(PageForm):
    upload = key_field()


@login_required
@require_POST
def save(request: PageRequest) -> HttpResponse:
    """A name that is taken gets a dialog, which sends the form again with `replace`."""
    name = request.POST.get("template_name", "").strip()
    fields = {field: value for field in saved_templates.FIELDS if (value := request.POST.get(field))}
    key = SaveForm(request.POST).checked()["upload"]
    upload = uploads.find(request.user, key) if key else None
    try:
        saved_templates.save(request.user, name, fields, upload, replace="replace" in request.POST)
    except saved_templates.NameTaken:
        return render(request, "submit/_replace_template.html", {"name": name})
    count = len(uploads.names(upload)) if upload else 0
    with_files = f", with {counted(count, 'file')}" if count else ""
    return _with_list(request, toast(f"The template {name} is saved{with_files}."))


@login_required
@require_POST
def delete(request: PageRequest, template_id: int) -> HttpResponse:
    template = saved_templates.find(request.user, template_id)
    saved_templates.delete(template)
    if "reload" in request.GET:  # as the Account page asks, whose figures change
        return HttpResponseClientRefresh()
    return _with_list(request, toast(f"The template {template.name} is deleted."))


def _with_list(request: PageRequest, response: HttpResponse) -> HttpResponse:
    templates = saved_templates.templates_of(request.user).only("name")
    response.write(render_to_string("submit/_templates.html", {"templates": templates, "out_of_band": True}))
    return response

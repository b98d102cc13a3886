"""Every route, socket and admin action, as every kind of caller."""

import copy
import inspect
import io
import json
import re
from dataclasses import replace

import pytest
from django.conf import settings
from django.db import connection
from django.test import RequestFactory
from django.urls import URLResolver, get_resolver, reverse
from django.utils.regex_helper import normalize

from caraway.errors import CarawayError, NotAllowed
from console import admin, routing
from console.api.root import api
from console.common.error_statuses import DATABASE_AWAY
from console.jobs.pages import output_socket
from console.live.sockets import admit
from scheduler.execution.registration import machines_of
from scheduler.models import MachineTag
from tests.system.access.rules import ADMINS, ANYONE, RULES, USERS, Rule

_REPEATED = ("admin", "agent", "other user", "owner")
_ONCE = pytest.mark.once("the other callers' requests make every query that this one's do")
every_caller = pytest.mark.parametrize(
    "who", [pytest.param(who, marks=() if who in _REPEATED else _ONCE) for who in sorted(ANYONE)]
)
STRANGERS = ("anonymous", "other user", "other agent")
INLINE = re.compile(r"<script(?![^>]*\b(src=|type=\"application/json))|<style|<[^>]*\s(style|on[a-z]+)=")


def walk(patterns, path="", regex="", space=""):
    for each in patterns:
        inner = path + str(each.pattern), regex + each.pattern.regex.pattern.removeprefix("^")
        if isinstance(each, URLResolver):
            yield from walk(each.url_patterns, *inner, f"{each.namespace}:" if each.namespace else space)
        else:
            yield space + (each.name or inner[0]), inner[1], each.callback


ROUTES = list(walk(get_resolver().url_patterns))
REST_METHODS = {
    f"api:{vars(operation).get('url_name') or operation.view_func.__name__}": operation.methods
    for router in api._get_bound_routers()
    for view in router.path_operations.values()
    for operation in view.operations
}


def methods_of(name, view):
    """Those that a route names. One that names none gets all, unless the admin site guards it as a whole."""
    if name in REST_METHODS:
        return REST_METHODS[name]
    while inspect.isfunction(view):
        if named := inspect.getclosurevars(view).nonlocals.get("request_method_list"):
            return sorted({"GET", "POST", *named} - {"HEAD"})
        view = getattr(view, "__wrapped__", None)
    return ["GET", "POST"] if name.startswith("admin:") else ["GET", "POST", "PUT", "PATCH", "DELETE"]


def rule_of(name):
    rule = RULES.get(name)
    assert rule is not None, f"Say who may use {name} in tests/system/access/rules.py."
    return rule if isinstance(rule, Rule) else Rule(rule)


def address(world, regex, rule, **changes):
    form, places = normalize(re.sub(r"\(\?P<(\w+)>(?:[^()]|\([^()]*\))*\)", r"(?P<\1>.)", regex))[0]
    given = world.arguments | changes
    given |= {place: given.get(value, value) for place, value in rule.arguments.items()}
    return f"/{form % {place: given.get(place, 1) for place in places}}?{rule.query}"


def may(who, name, method, rule):
    if who == "read-only token" and rule.who != ANYONE:
        takes_tokens = (name.startswith("api:") or rule.takes_tokens) and not rule.needs_full_token
        return takes_tokens and "owner" in rule.who and (method == "GET" or rule.only_reads)
    return who in rule.who


def send(world, client, method, path, rule):
    """The answer, its text, and what it changed. All is then put back."""
    cookies, changes = copy.deepcopy(client.cookies), []

    def watch(execute, sql, parameters, many, context):
        result = execute(sql, parameters, many, context)
        if sql.startswith("INSERT") or (sql.startswith(("UPDATE", "DELETE")) and context["cursor"].rowcount):
            changes.append(sql)
        return result

    with world.undone(), connection.execute_wrapper(watch):
        if path.startswith("/agent/"):
            answer = client.generic(method, path, **{"wsgi.input": io.BytesIO()})
        elif path.startswith("/api/"):
            answer = client.generic(method, path, json.dumps(rule.body), "application/json")
        else:
            answer = client.post(path, rule.body) if method == "POST" else client.generic(method, path)
        is_followed = getattr(answer, "is_async", False)  # it may never end
        text = "" if is_followed else answer.getvalue().decode(errors="replace")
    client.cookies = cookies
    if world.restore_spool():
        changes.append("a change to the spool")
    return answer, text, changes


def is_refusal(answer):
    to_sign_in = answer.get("Location", "").startswith((settings.LOGIN_URL, "/admin/login/"))
    return to_sign_in or answer.status_code in (401, 403, 404, 410)


def faults_of(world, client, who, name, method, path, rule):
    answer, text, changes = send(world, client, method, path, rule)
    status, allowed = answer.status_code, may(who, name, method, rule)
    if status == 405:
        return
    if status >= 500 and (status != 503 or DATABASE_AWAY in text):
        yield f"fails with {status}"
    elif allowed and is_refusal(answer) and not name.endswith(("sign-out", "logout")):
        # The admin site has pages for records that this world lacks, or that nobody may add or delete.
        if not (name.startswith("admin:") and status in (403, 404)):
            yield f"is refused with {status}: {text[-200:]}"
    elif not allowed and not is_refusal(answer):
        yield f"is let in, with {status}"
    elif not allowed and changes:
        yield f"is refused, yet did {changes[0][:100]}"
    if who in STRANGERS and world.secret in text.replace(path.partition("?")[0], ""):
        yield "is shown the owner's secret"
    if answer.get("Content-Type", "").startswith("text/html") and text:
        policy = answer.get("Content-Security-Policy", "")
        if name == "job-terminal":  # xterm.js writes style sheets
            policy = policy.removesuffix("; style-src 'self' 'unsafe-inline'")
        if "default-src 'self'" not in policy or "unsafe" in policy or INLINE.search(text):
            yield f"gets a page that is not under a strict content policy: {INLINE.search(text)}"


def test_each_route_has_a_rule_and_each_rule_a_route():
    names = {name for name, _, _ in ROUTES}
    assert sorted(names ^ RULES.keys()) == []


def test_the_walk_tries_each_method_of_a_page():
    (methods,) = [methods_of(name, view) for name, _, view in ROUTES if name == "webhook"]
    assert methods == ["DELETE", "GET", "POST"]


@every_caller
def test_each_route_lets_in_only_those_whom_its_rule_names(world, who):
    client, faults = world.client(who), []
    for name, regex, view in ROUTES:
        rule = rule_of(name)
        paths = {address(world, regex, rule)}
        if who == "other user":
            paths |= {address(world, regex, rule, label=it, job_id=it, job=it) for it in world.labels}
            paths.add(address(world, regex, rule, id=(dag := world.arguments["dag"]), submission_id=dag))
        for path in sorted(paths):
            for method in methods_of(name, view):
                found = faults_of(world, client, who, name, method, path, rule)
                faults += [f"{name}: {method} {path}: {who} {fault}" for fault in found]
    assert not faults, "\n".join(faults)


def test_the_walk_notices_a_route_that_is_more_open_than_its_rule(world):
    rule = replace(rule_of("jobs"), who=ADMINS)
    found = faults_of(world, world.client("owner"), "other user", "jobs", "GET", "/jobs/", rule)
    assert list(found) == ["is let in, with 200", "is shown the owner's secret"]


@every_caller
def test_admin_actions_are_for_admins_alone(world, who):
    MachineTag.objects.create(name="fast")
    request = RequestFactory().get("/admin/")
    request.user = world.users["admin"]
    client, tried = world.client(who), 0
    for model, model_admin in admin.site._registry.items():
        path = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
        keys = list(model.objects.values_list("pk", flat=True))
        for action in model_admin.get_actions(request):
            rule = Rule(ADMINS, {"action": action, "_selected_action": keys, "index": 0, "post": "yes"})
            assert list(faults_of(world, client, who, action, "POST", path, rule)) == [], (path, action)
            tried += 1
    assert tried > 5


@every_caller
def test_each_socket_lets_in_only_its_machine_or_those_who_may_see_its_page(world, who):
    """test_sockets.py opens them for real."""
    assert [re.sub(r"\(\?P<(\w+)>[^)]*\)", r"<\1>", route) for route in routing.SOCKETS] == [
        "^agent$",
        "^agent/streams$",
        "^api/v1/jobs/<job>/<kind>$",
        "^live/jobs/<label>/<name>/$",
        "^live/",
    ]
    (machine,) = machines_of([world.tokens.get(who, "")])
    assert type(machine) is (int if "agent" in who else NotAllowed)
    cookie = world.client(who).cookies.output(attrs=[], header="")
    headers = {"host": "localhost", "origin": "http://localhost", "cookie": cookie}
    headers["authorization"] = f"Bearer {world.tokens.get(who)}"
    encoded = [(key.encode(), text.encode()) for key, text in headers.items()]
    try:
        followed = output_socket.locate({"path": "/", "headers": encoded}, "1.1", "stdout")
    except CarawayError:
        followed = None
    assert bool(followed) == (who in rule_of("job-output").who)
    for name, regex, view in ROUTES:
        rule = rule_of(name)
        path, _, query = address(world, regex, rule).partition("?")
        scope = {"path": f"/live{path}", "query_string": query.encode()}
        visit = admit(scope | {"headers": encoded})
        parts = visit and visit.render()
        assert bool(parts) == (hasattr(view, "live") and who in rule.who & USERS), name
        assert who not in STRANGERS or world.secret not in str(parts), name

"""The addresses of the pages of machines and slots."""

from django.urls import path

from console.machines.pages import actions, machines

urlpatterns = [
    path("slots/", machines.slots, name="slots"),
    path("machines/", machines.machines, name="machines"),
    path("machines/+/", actions.add, name="machine-add"),  # no machine can have this name
    path("machines/<name>/", machines.machine, name="machine"),
    path("machines/<name>/drain/", actions.drain_or_turn_off, {"off": False}, name="machine-drain"),
    path("machines/<name>/off/", actions.drain_or_turn_off, {"off": True}, name="machine-off"),
    path("machines/<name>/on/", actions.turn_on, name="machine-on"),
    path("machines/<name>/remove/", actions.remove, name="machine-remove"),
]

from django.urls import path

from console.machines import changes, pages

urlpatterns = [
    path("slots/", pages.slots, name="slots"),
    path("machines/", pages.machines, name="machines"),
    path("machines/+/", changes.add, name="machine-add"),  # no machine can have this name
    path("machines/<name>/", pages.machine, name="machine"),
    path("machines/<name>/drain/", changes.close, {"off": False}, name="machine-drain"),
    path("machines/<name>/off/", changes.close, {"off": True}, name="machine-off"),
    path("machines/<name>/on/", changes.turn_on, name="machine-on"),
]

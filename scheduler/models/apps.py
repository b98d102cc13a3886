"""The apps that the Interactive page offers, and the jobs that users have started there."""

from __future__ import annotations

import re

from django.core.exceptions import ValidationError
from django.core.validators import MinValueValidator, RegexValidator
from django.db import models

from caraway.protocol.apps import Listens
from scheduler.models.accounts import User

SECRET_HEADER = re.compile(r"([\w-]+): *([\w =.-]*\$APP_SECRET[\w =.-]*)\Z", re.ASCII)


class App(models.Model):
    name = models.CharField(
        max_length=40,
        unique=True,
        validators=[RegexValidator(r"^[a-z][a-z0-9_]*\Z", "Use small letters, digits and underscores.")],
        help_text="For REST, and for the attribute of machines that have it, such as HasApp_jupyterlab.",
    )
    title = models.CharField(max_length=60)
    description = models.CharField(max_length=200, blank=True)
    is_offered = models.BooleanField("offered", default=True)
    program = models.CharField(
        max_length=200,
        blank=True,
        validators=[RegexValidator(r"^(/[\w.+/-]*)?[\w.+-]+\Z", "Give a program's name or its full path.")],
        help_text="Only machines that have it get the app, unless a job's image or environment brings it.",
    )
    package = models.CharField(
        max_length=100,
        blank=True,
        validators=[RegexValidator(r"^\w[\w.-]*\Z", "Give one package's name, with no version.")],
        help_text="The program's package on PyPI and conda-forge. It is added to a job's environment.",
    )
    command = models.TextField(
        max_length=4000,
        blank=True,
        help_text="A script for /bin/sh, which stays in the foreground. It is given $APP_PROGRAM, "
        "$APP_SOCKET or $APP_PORT, $APP_SECRET, $APP_BASE_PATH and $APP_FOLDER.",
    )
    listens = models.CharField(
        "listens on",
        max_length=10,
        default=Listens.SOCKET.value,
        choices=[
            (Listens.SOCKET.value, "A Unix socket"),
            (Listens.PORT.value, "A port of 127.0.0.1, with a secret"),
            (Listens.NOWHERE.value, "Nothing: Open gives a terminal"),
        ],
    )
    strips_base_path = models.BooleanField(
        "strip the base path", default=False, help_text="For an app that expects to be served at /."
    )
    secret_header = models.CharField(
        max_length=200,
        blank=True,
        help_text="Added to each request. For example, Authorization: token $APP_SECRET",
    )
    cpus = models.PositiveIntegerField("cores", default=1, validators=[MinValueValidator(1)])
    memory_mb = models.PositiveIntegerField("memory in MB", default=1024, validators=[MinValueValidator(1)])
    gpus = models.PositiveIntegerField("GPUs", default=0)
    image = models.CharField("container image", max_length=1000, blank=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.title

    def clean(self) -> None:
        self.command = self.command.replace("\r\n", "\n")
        if self.secret_header and not SECRET_HEADER.match(self.secret_header):
            raise ValidationError(
                {"secret_header": "Write it as NAME: VALUE, with $APP_SECRET in the value."}
            )
        if self.listens == Listens.PORT and not self.secret_header:
            cause = "Any account on the machine can connect to a port, so the app must ask for a secret."
            raise ValidationError({"secret_header": cause})
        needed = {Listens.SOCKET: ["APP_SOCKET"], Listens.PORT: ["APP_PORT", "APP_SECRET"]}
        for variable in needed.get(self.listens, ()):  # type: ignore[call-overload]
            if variable not in self.command:
                raise ValidationError({"command": f"It must use ${variable}."})


class AppJob(models.Model):
    """A job that was started as an app. A user's latest for each app fills in that app's form."""

    job_id = models.BigIntegerField(primary_key=True)  # not a foreign key: the choices outlive the job
    owner = models.ForeignKey(User, models.CASCADE, related_name="+")
    app = models.CharField(max_length=40)
    choices = models.JSONField()

    def __str__(self) -> str:
        return self.app

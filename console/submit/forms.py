"""The Submit page's fields, and the submit file that they stand for."""

from __future__ import annotations

import re
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from django import forms

from caraway.errors import BadInput
from caraway.language.submit import Description, limits, literal_text
from caraway.language.submit.description import Setting
from console.common.forms import FieldError, blaming
from console.remote import forms as ec2_form
from scheduler.models.submissions import MAX_NAME
from scheduler.submit import shell_command

# The form's start time means "not before". With no window, a job that missed its time would be held.
START_WINDOW_SECONDS = 365 * 86_400
SHELL_NAME_LENGTH = 40  # characters of a shell command that stand for its name
_CODE_ATTRIBUTES = {"class": "mono", "autocapitalize": "off"}
_COMMANDS = {
    "cpus": "request_cpus",
    "memory": "request_memory",
    "disk": "request_disk",
    "gpus": "request_gpus",
    "requirements": "requirements",
    "group": "accounting_group",
    "limits": "concurrency_limits",
    "image": "container_image",
    "environment": "environment_file",
}
_IN_EVERY_MODE = ("mode", "name", "nonce")
_FIELDS_OF_MODE = {
    "form": ("pool", "start", "upload", "command", "directory", "count", "values", *_COMMANDS),
    "file": ("pool", "start", "upload", "text", "beside", "reruns"),
    "ec2": ec2_form.FIELDS,
}
"""The fields that each of the page's tabs shows. Only those have an effect."""
_SETS_START = re.compile(r"(?i)deferral_time|cron_(minute|hour|month|day_of_\w+)|my\.deferraltime")


@dataclass(frozen=True)
class Draft:
    """The submit file that the form stands for."""

    text: str
    fields: list[str]
    """For each of the first lines, the field that it came from. Empty for what was typed in the editor."""
    name: str = ""
    """The default name of a shell command's submission, which would otherwise be named after the shell."""

    def field_at(self, line: int | None) -> str:
        """The field that a line of the text came from, to show an error beside it."""
        if line is None:
            return ""
        return self.fields[min(line, len(self.fields)) - 1] if self.fields else "text"


def _text_field(
    label: str, placeholder: str = "", help_text: str = "", max_length: int = 10_000, code: bool = False
) -> forms.CharField:
    widget = forms.TextInput(
        {"placeholder": placeholder, "spellcheck": "false"} | (_CODE_ATTRIBUTES if code else {})
    )
    return forms.CharField(
        label=label, required=False, max_length=max_length, help_text=help_text, widget=widget
    )


def _number_field(label: str, placeholder: str, min_value: int) -> forms.IntegerField:
    widget = forms.NumberInput({"placeholder": placeholder})
    return forms.IntegerField(
        label=label, required=False, min_value=min_value, max_value=limits.MAX_JOBS, widget=widget
    )


class SubmitForm(ec2_form.Ec2Fields):
    use_required_attribute = False

    mode = forms.ChoiceField(
        choices=[("form", "Simple form"), ("file", "Submit file"), ("ec2", "EC2 instance")],
        initial="form",
        required=False,
    )
    name = _text_field("Name", "A label for these jobs", max_length=MAX_NAME)
    command = _text_field(
        "Command", "/bin/sleep 60", "As at a shell. <code>$(Process)</code> is each job's number.", code=True
    )
    directory = _text_field("Working directory", "A scratch folder", code=True)
    requirements = _text_field(
        "Requirements", "Any machine", 'Such as <code>Machine == "node1"</code>.', code=True
    )
    image = _text_field(
        "Container image",
        "None",
        "Such as <code>docker://python:3.12</code>, or a <code>.sif</code> file.",
        code=True,
    )
    environment = _text_field(
        "Environment file",
        "None",
        "The packages that it needs: a <code>requirements.txt</code> or an <code>environment.yml</code>.",
        code=True,
    )
    cpus = _number_field("Cores", "1", min_value=1)
    memory = _text_field("Memory", "Such as 2 GB")
    disk = _text_field("Disk", "Such as 10 GB")
    gpus = _number_field("GPUs", "0", min_value=0)
    group = _text_field("Group")
    limits = _text_field("Licences and other limits", "None", code=True)
    count = _number_field("How many", "1", min_value=1)
    values = forms.CharField(
        label="List of values",
        required=False,
        widget=forms.Textarea({"rows": 4, "placeholder": "One on each line", "spellcheck": "false"}),
        help_text="A job for each. It goes where the command says <code>$(Item)</code>, or else at its end.",
    )
    start = forms.DateTimeField(
        label="Start time", required=False, widget=forms.DateTimeInput({"type": "datetime-local"})
    )
    text = forms.CharField(
        label="Submit file",
        required=False,
        strip=False,
        widget=forms.Textarea(
            {
                "rows": 18,
                "wrap": "off",
                "spellcheck": "false",
                "placeholder": "executable = /bin/sleep\narguments = 60\nqueue 3",
                **_CODE_ATTRIBUTES,
            }
        ),
    )
    beside = forms.CharField(required=False, max_length=40)
    """A job that was submitted on an access point, whose folder there these jobs are to use."""
    reruns = forms.IntegerField(required=False, min_value=0, max_value=2**53, widget=forms.HiddenInput)
    """The submission whose failed jobs the editor started from."""
    pool = forms.CharField(required=False, max_length=400)
    upload = forms.IntegerField(required=False, min_value=0, max_value=2**53, widget=forms.HiddenInput)
    nonce = forms.CharField(required=False, max_length=64, widget=forms.HiddenInput)

    @property
    def in_editor(self) -> bool:
        return bool(self["mode"].value() == "file")

    @property
    def is_blank(self) -> bool:
        first = {"file": "text", "ec2": "ec2_ami_id"}.get(self["mode"].value(), "command")
        return not (self[first].value() or "").strip()

    def clean(self) -> None:
        """Empty the fields that the chosen tab hides, whatever they hold."""
        shown = {*_IN_EVERY_MODE, *_FIELDS_OF_MODE[self.cleaned_data.get("mode") or "form"]}
        for name in self.fields.keys() - shown:
            self.errors.pop(name, None)
            self.cleaned_data[name] = self.fields[name].clean("")

    def checked(self) -> dict[str, Any]:
        for field, errors in self.errors.items():
            raise FieldError(field, " ".join(map(str, errors)))
        return self.cleaned_data

    def with_start(self, description: Description) -> Description:
        """Add the start time to a submit file. One that sets another time is refused, not overridden."""
        wanted = _start_settings(self.cleaned_data)
        if not (wanted and self.in_editor):
            return description
        for statement in description.statements:
            for name, value, line, _ in statement.settings:
                if _SETS_START.fullmatch(name) and value.strip() != wanted["deferral_time"]:
                    raise FieldError(
                        "start", f"Line {line} of the file sets a start time too. Take one of them out."
                    )
        first, *rest = description.statements
        settings = [*(Setting(name, value) for name, value in wanted.items()), *first.settings]
        return description._replace(statements=[first._replace(settings=settings), *rest])

    def draft(self, uploaded: Collection[str]) -> Draft:
        fields = self.checked()
        if self.in_editor:
            return Draft(fields["text"], [])
        if fields["mode"] == "ec2":
            sources, settings = zip(*ec2_form.lines_for(fields), strict=True)
            return Draft("\n".join([*settings, "queue", ""]), [*sources, ""])
        return _from_simple_form(fields, uploaded)


def _from_simple_form(fields: dict[str, Any], uploaded: Collection[str]) -> Draft:
    if not fields["command"]:
        raise FieldError("command", "Type the command to run.")
    values = [line.strip() for line in fields["values"].split("\n") if line.strip()]
    with blaming("command"):
        run = shell_command.translate(fields["command"], values, uploaded)
    lines = [("command", line) for line in run.lines]
    item_files = set(values) if shell_command.lists_files(values, uploaded) else set()
    lines += _setting_lines(
        fields,
        sorted(set(uploaded) - item_files - {run.program, fields["image"]}),
        with_item=bool(item_files),
    )
    if any("/" in name for name in {*uploaded} - {run.program}):
        lines.append(("", "preserve_relative_paths = true"))
    queue = f"queue {fields['count']}" if fields["count"] else "queue"
    lines.append(("count", f"{queue} Item from (" if values else queue))
    rest = [*run.rows, ")"] if values else []
    text = "\n".join([*(line for _, line in lines), *rest, ""])
    name = "" if run.program else fields["command"][:SHELL_NAME_LENGTH]
    return Draft(text, [*(field for field, _ in lines), "values"], name)


def _setting_lines(fields: dict[str, Any], inputs: list[str], with_item: bool) -> Iterator[tuple[str, str]]:
    """The lines for folders, inputs, resources and the start time, each with the field that it came from."""
    if fields["directory"] and (inputs or with_item):
        raise FieldError(
            "directory", "Uploaded files go to a scratch folder. Remove them, or leave this empty."
        )
    if fields["directory"] and fields["pool"]:
        raise FieldError("directory", "A job in another pool runs in a scratch folder. Leave this empty.")
    if fields["directory"]:
        with blaming("directory"):
            folder = literal_text(fields["directory"])
        yield "directory", f"initialdir = {folder}"
    else:
        yield "", "transfer_output_folders = true"
    if awkward := [name for name in inputs if "," in name or name != name.strip('" ')]:
        raise BadInput(
            f"Rename {awkward[0]}: an input's name cannot hold a comma, or end in a quote or a blank."
        )
    names = [literal_text(name) for name in inputs]
    if with_item:
        names.append("$(Item)")
    if names:
        yield "", f"transfer_input_files = {', '.join(names)}"
    for field, name in _COMMANDS.items():
        if value := " ".join(str(fields[field] or "").splitlines()):
            yield field, f"{name} = {value}"
    for name, value in _start_settings(fields).items():
        yield "start", f"{name} = {value}"


def _start_settings(fields: dict[str, Any]) -> dict[str, str]:
    if not (start := fields["start"]):
        return {}
    if fields["pool"]:
        raise FieldError("start", "A job for another pool cannot wait for a start time. Leave this empty.")
    if start.timestamp() < time.time() - 60:
        raise FieldError("start", "That time has passed. Leave it empty to start as soon as possible.")
    return {"deferral_time": str(int(start.timestamp())), "deferral_window": str(START_WINDOW_SECONDS)}

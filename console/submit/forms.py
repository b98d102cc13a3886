"""The Submit page's fields, and the submit file that they stand for."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from django import forms

from caraway.errors import BadInput
from caraway.language.submit import limits, literal_text
from console.common.forms import FieldError, blaming
from console.remote import forms as ec2_form
from scheduler.models.submissions import MAX_NAME
from scheduler.submit import shell_command as command

# The form's start time means "not before", where a bare deferral means "or never"
START_WINDOW = 365 * 86_400
SHELL_NAME = 40  # characters of a shell command that stand for its name
_CODE = {"class": "mono", "autocapitalize": "off"}
_COMMANDS = {
    "cpus": "request_cpus",
    "memory": "request_memory",
    "disk": "request_disk",
    "gpus": "request_gpus",
    "requirements": "requirements",
    "group": "accounting_group",
    "limits": "concurrency_limits",
}
_MODE_OF = {
    **dict.fromkeys([*_COMMANDS, "command", "directory", "count", "values", "start"], "form"),
    **dict.fromkeys(ec2_form.FIELDS, "ec2"),
    **dict.fromkeys(["text", "reruns"], "file"),
}
"""The one mode that shows a field, for those that are not always there."""


@dataclass(frozen=True)
class Draft:
    text: str
    fields: list[str]
    """For each of the first lines, the field that it came from. Empty for what was typed in the editor."""
    name: str = ""
    """For a submission that is given none, where its executable's would not do."""

    def field_at(self, line: int | None) -> str:
        if line is None:
            return ""
        return self.fields[min(line, len(self.fields)) - 1] if self.fields else "text"


def _line(
    label: str, placeholder: str = "", help_text: str = "", most: int = 10_000, code: bool = False
) -> forms.CharField:
    widget = forms.TextInput({"placeholder": placeholder, "spellcheck": "false"} | (_CODE if code else {}))
    return forms.CharField(label=label, required=False, max_length=most, help_text=help_text, widget=widget)


def _number(label: str, placeholder: str, least: int) -> forms.IntegerField:
    widget = forms.NumberInput({"placeholder": placeholder})
    return forms.IntegerField(
        label=label, required=False, min_value=least, max_value=limits.MAX_JOBS, widget=widget
    )


class SubmitForm(ec2_form.Ec2Fields):
    use_required_attribute = False

    mode = forms.ChoiceField(
        choices=[("form", "Simple form"), ("file", "Submit file"), ("ec2", "EC2 instance")],
        initial="form",
        required=False,
    )
    name = _line("Name", "A label for these jobs", most=MAX_NAME)
    command = _line(
        "Command", "/bin/sleep 60", "As at a shell. <code>$(Process)</code> is each job's number.", code=True
    )
    directory = _line("Working directory", "A scratch folder", code=True)
    requirements = _line("Requirements", "Any machine", 'Such as <code>Machine == "node1"</code>.', code=True)
    cpus = _number("Cores", "1", least=1)
    memory = _line("Memory", "Such as 2 GB")
    disk = _line("Disk", "Such as 10 GB")
    gpus = _number("GPUs", "0", least=0)
    group = _line("Group")
    limits = _line("Licences and other limits", "None", code=True)
    count = _number("How many", "1", least=1)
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
                **_CODE,
            }
        ),
    )
    beside = forms.CharField(required=False, max_length=40)
    """A job that was submitted on an access point, whose folder there these jobs are to use."""
    reruns = forms.RegexField(r"\A[0-9]{1,15} [0-9]{1,15}\Z", required=False, widget=forms.HiddenInput)
    """The submission whose failed jobs these are, and how many had failed."""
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

    def checked(self) -> dict[str, Any]:
        """The cleaned fields. A fault in one that is hidden just now is not held against the others."""
        for field, errors in self.errors.items():
            if _MODE_OF.get(field) in (None, self["mode"].value() or "form"):
                raise FieldError(field, " ".join(map(str, errors)))
        return self.cleaned_data

    def draft(self, uploaded: Collection[str]) -> Draft:
        fields = self.checked()
        if self.in_editor:
            return Draft(fields["text"], [])
        if fields["mode"] == "ec2":
            sources, settings = zip(*ec2_form.lines_for(fields), strict=True)
            return Draft("\n".join([*settings, "queue", ""]), [*sources, ""])
        if not fields["command"]:
            raise FieldError("command", "Type the command to run.")
        values = [value for line in fields["values"].split("\n") if (value := line.strip())]
        with blaming("command"):
            run = command.translate(fields["command"], values, uploaded)
        lines = [("command", line) for line in run.lines]
        own = set(values) if command.lists_files(values, uploaded) else set()
        lines += _settings(fields, sorted(set(uploaded) - own - {run.program}), with_item=bool(own))
        queue = f"queue {fields['count']}" if fields["count"] else "queue"
        lines.append(("count", f"{queue} Item from (" if values else queue))
        rest = [*run.rows, ")"] if values else []
        text = "\n".join([*(line for _, line in lines), *rest, ""])
        name = "" if run.program else fields["command"][:SHELL_NAME]
        return Draft(text, [*(field for field, _ in lines), "values"], name)


def _settings(fields: dict[str, Any], inputs: list[str], with_item: bool) -> Iterator[tuple[str, str]]:
    if fields["directory"] and (inputs or with_item):
        raise FieldError(
            "directory", "Uploaded files go to a scratch folder. Remove them, or leave this empty."
        )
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
    if names := [*map(literal_text, inputs), *["$(Item)"] * with_item]:
        yield "", f"transfer_input_files = {', '.join(names)}"
    for field, name in _COMMANDS.items():
        if value := " ".join(str(fields[field] or "").splitlines()):
            yield field, f"{name} = {value}"
    if start := fields["start"]:
        if start.timestamp() < time.time() - 60:
            raise FieldError("start", "That time has passed. Leave it empty to start as soon as possible.")
        yield "start", f"deferral_time = {int(start.timestamp())}"
        yield "start", f"deferral_window = {START_WINDOW}"

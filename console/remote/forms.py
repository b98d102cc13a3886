"""The Submit page's fields for an EC2 instance, and the submit commands that they stand for."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from typing import Any

from django import forms

from caraway.language.strings import words
from caraway.language.submit import literal_text
from console.common.forms import FieldError, blaming

DEFAULT_REGION = "us-east-1"
# The fields that are named as their commands are
_COMMANDS = ("ec2_ami_id", "ec2_instance_type", "ec2_keypair", "ec2_vpc_subnet", "ec2_availability_zone",
             "ec2_spot_price")  # fmt: skip


def _text_input(label: str, placeholder: str, help_text: str = "") -> forms.CharField:
    widget = forms.TextInput({"placeholder": placeholder, "spellcheck": "false", "autocapitalize": "off"})
    return forms.CharField(label=label, required=False, max_length=1000, help_text=help_text, widget=widget)


def _text_area(label: str, placeholder: str) -> forms.CharField:
    widget = forms.Textarea({"rows": 4, "placeholder": placeholder, "spellcheck": "false", "class": "mono"})
    return forms.CharField(label=label, required=False, max_length=16_384, widget=widget)


class Ec2Fields(forms.Form):
    ec2_region = _text_input("Region or endpoint", DEFAULT_REGION)
    ec2_ami_id = _text_input("Image", "ami-0123456789abcdef0")
    ec2_instance_type = _text_input("Instance type", "Such as t3.small")
    ec2_keypair = _text_input("Key pair", "None")
    ec2_groups = _text_input("Security groups", "Names or ids, with commas")
    ec2_vpc_subnet = _text_input("Subnet", "The default one")
    ec2_availability_zone = _text_input("Zone", "Any")
    ec2_profile = _text_input("Instance profile", "A name or an ARN")
    ec2_spot_price = _text_input("Spot price", "On demand", "The most dollars an hour.")
    ec2_tags = _text_area("Tags", "Name=value, one on each line")
    ec2_user_data = _text_area("User data", "#!/bin/sh")


FIELDS = tuple(Ec2Fields.base_fields)


def lines_for(fields: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """The lines of the submit description, each after the name of the field to blame for an error in it."""
    if not fields["ec2_ami_id"]:
        raise FieldError("ec2_ami_id", "Give the id of the image to start.")
    groups = words(fields["ec2_groups"])
    group_ids = [group for group in groups if group.startswith("sg-")]
    group_names = [group for group in groups if group not in group_ids]
    profile = "ec2_iam_profile_arn" if fields["ec2_profile"].startswith("arn:") else "ec2_iam_profile_name"
    settings = [
        ("ec2_region", "grid_resource", f"ec2 {_endpoint(fields['ec2_region'] or DEFAULT_REGION)}"),
        ("name", "executable", fields["name"] or "instance"),
        *((command, command, fields[command]) for command in _COMMANDS),
        ("ec2_groups", "ec2_security_ids", ",".join(group_ids)),
        ("ec2_groups", "ec2_security_groups", ",".join(group_names)),
        ("ec2_profile", profile, fields["ec2_profile"]),
    ]
    for tag in filter(str.strip, fields["ec2_tags"].splitlines()):
        name, _, value = map(str.strip, tag.partition("="))
        if not (value and name.isascii() and name.replace("_", "a").isalnum()):
            raise FieldError(
                "ec2_tags", "Write each tag as Name=value, with letters, digits and _ in the name."
            )
        settings.append(("ec2_tags", f"ec2_tag_{name}", value))
    yield "ec2_region", "universe = grid"
    for field, command, value in settings:
        if value:
            with blaming(field):
                text = literal_text(" ".join(value.splitlines()))
            yield field, f"{command} = {text}"
    if data := fields["ec2_user_data"].splitlines():
        encoded = base64.b64encode("\n".join([*data, ""]).encode()).decode()  # a value has no line breaks
        yield "ec2_user_data", f"ec2_user_data_base64 = {encoded}"


def _endpoint(region_or_url: str) -> str:
    if "/" in region_or_url:
        return region_or_url
    return f"https://ec2.{region_or_url.lower()}.amazonaws.com/"

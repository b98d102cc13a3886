"""Reads the Dockerfile and the Compose file of deploy/."""

import json
import re

import yaml

from tests.support.paths import ROOT

DEPLOY = ROOT / "deploy"


def dockerfile():
    """Each instruction, and the rest of its line."""
    return re.findall(
        r"^([A-Z]+) (.*)$", (DEPLOY / "Dockerfile").read_text().replace("\\\n", ""), re.MULTILINE
    )


def compose_services(variables):
    text = re.sub(r"\$\{(\w+):\?[^}]*\}", lambda it: variables[it[1]], (DEPLOY / "compose.yaml").read_text())
    return yaml.safe_load(text)["services"]


def image_settings():
    """The entry point, default command and environment that the Dockerfile gives."""
    said = dict(dockerfile())
    environment = dict(pair.split("=") for pair in said["ENV"].split())
    return json.loads(said["ENTRYPOINT"]), json.loads(said["CMD"]), environment

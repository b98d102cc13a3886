"""Jobs that are described by a command line's flags, as those of `caraway run` and `caraway shell` are."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence

from caraway.cli.flags import Arguments, Flag
from caraway.cli.output import print_stderr
from caraway.client.rest import Client
from caraway.client.submission import exit_on_signals, send
from caraway.errors import BadInput
from caraway.language import submit
from caraway.language.arguments import join_arguments
from caraway.language.images import is_sif_url
from caraway.language.submit.description import Setting
from caraway.language.urls import is_url
from caraway.language.values import quote

SUBMIT_COMMANDS = {
    "cpus": "request_cpus",
    "memory": "request_memory",
    "disk": "request_disk",
    "gpus": "request_gpus",
    "group": "accounting_group",
}
FLAGS = (
    Flag("c|pus COUNT", "How many CPUs it needs"),
    Flag("m|emory SIZE", "How much memory, such as 4G"),
    Flag("di|sk SIZE", "How much scratch space"),
    Flag("gp|us COUNT", "How many GPUs"),
    Flag("gr|oup GROUP", "The accounting group to charge"),
    Flag("r|equirements EXPR", "Which machines will do"),
    Flag("n|ame NAME", "The name that condor_q and the pages show"),
    Flag("i|mage IMAGE", "Run it in this image: a .sif file or its URL, a folder, or docker://NAME"),
    Flag("e|nv FILE", "Run it with the packages of this requirements.txt or environment.yml"),
    Flag("s|end PATH", "Send this file or folder with it, or have its machine fetch this URL"),
    Flag("a|ppend LINE", "Any other line of a submit file"),
)
# An image has its own PATH and the like, which this shell's would override
VARIABLES_FOR_IMAGES = "APPTAINERENV_*, APPTAINER_DOCKER_*, SINGULARITY_DOCKER_*, REGISTRY_AUTH_FILE"
DID_NOT_FINISH = 125  # an exit code, as `timeout` uses it


def shared_domain(client: Client, arguments: Arguments) -> str | None:
    """The file system domain in which the job runs in this folder. None: it runs in a scratch folder."""
    needs_scratch = "send" in arguments or is_sif_url(arguments.value("image") or "")
    return None if needs_scratch else client.pool["file_system_domain"]


def queue(
    client: Client, arguments: Arguments, domain: str | None, lines: Sequence[str], usual_name: str
) -> str:
    """Queue the command that the words give, and return the job's id. The flags override the `lines`."""
    description = _build_description(arguments, domain, lines)
    exit_on_signals()
    receipt = send(client, description, spool=not domain, name=arguments.value("name") or usual_name)
    for warning in receipt["warnings"]:
        print_stderr(f"WARNING: {warning}")
    return f"{receipt['cluster']}.0"


def fetch_files(client: Client, job: str, from_spool: bool) -> None:
    """Bring an ended job's outputs here if they are in the spool, and name any that it left behind."""
    if from_spool:
        from caraway.client.spool import fetch_outputs

        fetch_outputs(client, job)
    if names := client.get(f"/jobs/{job}/files").get("left_behind"):
        print_stderr(f"WARNING: These could not be brought back: {', '.join(names)}")


def remove(client: Client, job: str, reason: str) -> None:
    client.post("/jobs/actions/remove", {"ids": [job], "reason": reason})


def is_jobs_own(arguments: Arguments) -> bool:
    """Whether the program is looked for among the software that the job brings, and not here."""
    return "image" in arguments or ("env" in arguments and "/" not in arguments.words[0])


def _verbatim(text: str) -> str:
    """Like `literal_text`, but for a value that is never written as a line, so may hold line breaks."""
    return re.sub(r"[^\r\n]+", lambda line: submit.literal_text(line[0]), text)


def _build_description(
    arguments: Arguments, domain: str | None, first_lines: Sequence[str]
) -> submit.Description:
    """The job's description.

    With a file system domain, the job runs in this folder, and only its output goes through the pool. Without
    one, its files are spooled.
    """
    for flag in ("cpus", "gpus"):  # as an expression, `-gpus all` would wait for ever
        if (count := arguments.value(flag)) and count.isidentifier():
            raise BadInput(f"-{flag} takes a number, not {count!r}.")
    program, *words = arguments.words
    requirements = [f"({text})" for text in arguments.values("requirements")]
    verbatim = dict[str, str]()
    lines = [f"{key} = {value}" for flag, key in SUBMIT_COMMANDS.items() if (value := arguments.value(flag))]
    if "env" in arguments:
        verbatim["environment_file"] = arguments.value("env") or ""
    image = arguments.value("image")
    if domain and is_jobs_own(arguments) and not image:
        words = ["--", program, *words]
        program = "/usr/bin/env"
    if domain:
        verbatim |= {
            "executable": program if image else os.path.abspath(shutil.which(program) or program),
            "initialdir": os.getcwd(),
        }
        lines += ["getenv = true", "should_transfer_files = NO"]
        requirements.append(f"TARGET.FileSystemDomain == {quote(domain)}")
    else:
        sends_program = "/" in program and not os.path.isabs(program)
        if "/" not in program and not image:  # the job's machine looks it up
            words = ["--", program, *words]
            program = "/usr/bin/env"
        verbatim |= {"executable": program, "transfer_input_files": ",".join(_paths_to_send(arguments))}
        lines += [f"transfer_executable = {sends_program}", "leave_in_queue = false"]
        lines += ["should_transfer_files = YES", "transfer_output_folders = true"]
    if image:
        verbatim["container_image"] = _image_path(image)
        lines.append(f"getenv = {VARIABLES_FOR_IMAGES}")
        if not os.path.isfile(image):
            lines.append("transfer_container = false")
    verbatim["arguments"] = join_arguments(words)
    description = submit.parse(
        "",
        local=submit.LocalSide(os.getcwd(), os.environ),
        before=[*first_lines, *lines, f"requirements = {' && '.join(requirements)}"],
        append=arguments.values("append"),
        queue="1",
    )
    description.statements[0].settings.extend(Setting(key, _verbatim(text)) for key, text in verbatim.items())
    if not domain or "env" in arguments:
        submit.check_local_files(description)
    return description._replace(directory=None) if domain else description


def _image_path(image: str) -> str:
    """The image as a machine can find it. An absolute path that is not here may be there."""
    if is_url(image) or os.path.isabs(image):
        return image
    if not os.path.exists(image):
        raise BadInput(f"There is no image {image} here. For one in a registry, write docker://{image}")
    return os.path.abspath(image)


def _paths_to_send(arguments: Arguments) -> list[str]:
    """The paths of -send, once each is known to be sendable."""
    for path in arguments.values("send"):
        if "," in path:
            raise BadInput(f"Cannot send {path}: its name holds a comma.")
        if not (is_url(path) or os.path.exists(path)):
            raise BadInput(f"Cannot send {path}: no such file.")
    return arguments.values("send")

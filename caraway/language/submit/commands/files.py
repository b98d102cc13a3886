"""The executable, the standard streams, logs and file transfer."""

from __future__ import annotations

from caraway.errors import BadInput
from caraway.language.strings import without_quotes
from caraway.language.submit import paths
from caraway.language.submit.commands.expressions import KIB, size
from caraway.language.submit.job import Job
from caraway.language.values import Ad, literal, quote

_SHOULD_TRANSFER = {"YES": "YES", "TRUE": "YES", "NO": "NO", "FALSE": "NO", "IF_NEEDED": "IF_NEEDED"}
_WHEN_TO_TRANSFER = ("ON_EXIT", "ON_EXIT_OR_EVICT", "ON_SUCCESS")


def program(job: Job) -> Ad:
    if not (job.command("executable") or job.command("shell") or paths.image(job)):
        raise BadInput("The description names no executable. Add a line such as: executable = my_program")
    ad = {"Cmd": quote(paths.executable(job))}
    if not paths.transfers_executable(job):
        ad["TransferExecutable"] = "false"
    if folder := paths.working_directory(job):
        ad["Iwd"] = quote(folder)
    return ad


def sizes(job: Job) -> Ad:
    """The size attributes, from the sizes in KiB that the submitter measured."""
    known = job.description.sizes
    program = known.get(paths.local_executable(job), 0)
    total = program + sum(known.get(path, 0) for path in paths.inputs(job))
    image = size(job, "image_size", KIB)
    if image and not (image.isdigit() and int(image)):
        raise job.error("image_size", "it must be a positive size")
    return {
        "ExecutableSize": str(program),
        "ImageSize": image or str(program),
        "DiskUsage": size(job, "disk_usage", KIB) or str(total),
        "TransferInputSizeMB": str(-(-total // KIB)),
    }


def stream(command: str, attribute: str, job: Job) -> Ad:
    """The rule for one of `input`, `output` and `error`."""
    path = job.command(command) or paths.NULL_FILE
    transferred = job.flag(f"transfer_{command}", True)
    streamed = job.flag(f"stream_{command}", False)
    if path == paths.NULL_FILE or not transferred:
        return {attribute: quote(path), f"Transfer{attribute}": "false"}
    return {attribute: quote(path), f"Stream{attribute}": literal(streamed)}


def logs(job: Job) -> Ad:
    named = {"log": "UserLog", "dagman_log": "DAGManNodesLog", "output_directory": "OutputDirectory"}
    return {
        attribute: quote(paths.joined(paths.working_directory(job), path))
        for command, attribute in named.items()
        if (path := job.command(command))
    }


def transfer_mode(job: Job) -> tuple[str, str]:
    """Whether files are transferred, and when outputs are; the second is empty if they never are."""
    should = _SHOULD_TRANSFER.get(job.choice("should_transfer_files", tuple(_SHOULD_TRANSFER)))
    when = job.choice("when_to_transfer_output", _WHEN_TO_TRANSFER)
    if should == "NO" and when:
        raise job.error("when_to_transfer_output", "this contradicts should_transfer_files = NO")
    if should == "IF_NEEDED" and when == "ON_EXIT_OR_EVICT":
        raise job.error("when_to_transfer_output", "this needs should_transfer_files = YES, not IF_NEEDED")
    if paths.grid_type(job) == "condor":
        if should == "NO":
            raise job.error("should_transfer_files", "a job for another pool takes its files along")
        should = "YES"
    if should == "NO":
        return should, ""
    if not should:
        should = "YES" if when == "ON_EXIT_OR_EVICT" else "IF_NEEDED"
    return should, when or "ON_EXIT"


def transfer(job: Job) -> Ad:
    should, when = transfer_mode(job)
    ad = {"ShouldTransferFiles": quote(should)}
    if when:
        ad["WhenToTransferOutput"] = quote(when)
    if should == "NO" and job.flag("transfer_executable", False) and paths.transfers_executable(job):
        raise job.error("transfer_executable", "this contradicts should_transfer_files = NO")
    if should != "YES" and job.context.file_system_domain:
        ad["FileSystemDomain"] = quote(job.context.file_system_domain)
    for command, attribute in (
        ("transfer_input_files", "TransferInput"),
        ("transfer_output_files", "TransferOutput"),
    ):
        names = paths.file_list(job, command)
        if attribute == "TransferInput" and (url := paths.image_url(job)) and url not in names:
            names.append(url)
        if job.command(command) and should == "NO":
            raise job.error(command, "these files cannot be transferred with should_transfer_files = NO")
        if names or (attribute == "TransferOutput" and job.command(command)):
            ad[attribute] = quote(",".join(names))
    if remaps := without_quotes(job.command("transfer_output_remaps")):
        ad["TransferOutputRemaps"] = quote(remaps)
    return ad

"""The container that a run's program is started in."""

from __future__ import annotations

from msgspec import Struct

SENT_IMAGE = "image"  # the name under which an image arrives from the submitter


class Container(Struct, kw_only=True, omit_defaults=True):
    """scheduler/execution/containers.py makes it. With no executable, the image's own command is run."""

    image: str  # docker://NAME, or a path. A relative one starts from the run's directory
    is_sent: bool = False  # the path is the submitter's, and the image is fetched through the server
    # A copy from a registry will do only if it was fetched for this cluster or a later one
    fresh_for: int = 0
    uses_entrypoint: bool = False  # the executable is given to the image's entry point, as Docker does
    binds_executable: bool = False  # the executable is the machine's file, and not the image's
    target_directory: str = ""  # where the run's directory is in the container. Empty: at the same path
    binds: list[str] = []  # more of the machine's paths, each SOURCE[:TARGET[:ro]]
    own_folders: list[str] = []  # that are empty and writable, whatever the image has there
    has_network: bool = True

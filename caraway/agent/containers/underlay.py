"""A container's root folder that has mount points which its read-only image lacks.

The root is a new folder, in which each of the image's entries is mounted. A folder that needs a new entry is
made in the same way. Unlike an overlay, this works on any kernel, and on files of other accounts.
"""

import os
import shutil
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

from caraway.agent.containers.runtime import Bind

MOST_LINKS = 40


def lay_out(root: str, image: str, binds: list[Bind], others: Collection[str]) -> list[Bind]:
    """Make the root folder, and return all that is to be mounted in it. The runtime mounts `others`."""
    binds = [bind._replace(target=_through_links(image, bind.target)) for bind in binds]
    targets = {*(bind.target for bind in binds), *others}
    remade = {"/"}
    for target in targets:
        parents = [str(parent) for parent in PurePosixPath(target).parents]
        is_there = os.path.exists(image + target) and not os.path.islink(image + target)
        if not is_there and targets.isdisjoint(parents):
            remade.update(parents)
    shutil.rmtree(root, ignore_errors=True)  # that of an earlier start
    return [*_remake(root, image, "/", remade, targets), *binds]


def _remake(root: str, image: str, folder: str, remade: set[str], targets: set[str]) -> Iterator[Bind]:
    os.makedirs(root + folder, 0o755, exist_ok=True)
    for entry in list(os.scandir(image + folder)):
        path = os.path.join(folder, entry.name)
        if path in targets:
            continue
        if path in remade:
            if entry.is_dir(follow_symlinks=False):
                yield from _remake(root, image, path, remade, targets)
        elif entry.is_symlink():
            os.symlink(os.readlink(entry), root + path)
        else:
            yield Bind(entry.path, path, True)


def _through_links(image: str, target: str) -> str:
    """The target, with the links on the way to it followed as they would be in the container."""
    for _ in range(MOST_LINKS):
        parents = map(str, reversed(PurePosixPath(target).parents[:-1]))
        link = next((parent for parent in parents if os.path.islink(image + parent)), None)
        if link is None:
            break
        real = os.path.join(os.path.dirname(link), os.readlink(image + link))
        target = os.path.normpath(real + target.removeprefix(link))
    return target

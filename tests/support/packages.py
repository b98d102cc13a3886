"""Small packages for environments, so that no test needs an index."""

import hashlib
import inspect
import io
import json
import tarfile


def wheel(folder, name="greeting", version="1.0", words="hello"):
    """Its module has `WORDS`, and its script, of the same name, prints them."""
    import zipfile  # here, since `project` copies this function
    from pathlib import Path

    Path(folder).mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}.py": f"WORDS = {words!r}\ndef main(): print(WORDS)\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        f"{info}/RECORD": "",
    }
    path = Path(folder, f"{name}-{version}-py3-none-any.whl")
    with zipfile.ZipFile(path, "w") as archive:
        for member, text in files.items():
            archive.writestr(zipfile.ZipInfo(member), text)
    return path


def project(folder, first="pass", name="greeting", words="hello"):
    """A package's source, with a build back end of its own, which runs the statement `first`."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "pyproject.toml").write_text(
        f'[project]\nname = "{name}"\nversion = "1.0"\n'
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    (folder / "backend.py").write_text(
        f"import os, sys, time\n{inspect.getsource(wheel)}\n"
        "def build_wheel(folder, *_):\n"
        f"    {first}\n"
        f"    return wheel(folder, {name!r}, words={words!r}).name\n"
    )


def channel(folder, **packages):
    """A conda channel. Each package is its files by path, in which PREFIX stands for the environment."""
    placeholder = "/opt/anaconda1anaconda2anaconda3"
    (folder / "noarch").mkdir(parents=True, exist_ok=True)
    records = {}
    for name, files in packages.items():
        index = {"name": name, "version": "1.0", "build": "0", "build_number": 0, "depends": []}
        index |= {"subdir": "noarch", "noarch": "generic"}
        members = {path: text.replace("PREFIX", placeholder) for path, text in files.items()}
        members["info/index.json"] = json.dumps(index)
        members["info/files"] = "".join(f"{path}\n" for path in files)
        members["info/has_prefix"] = "".join(f"{placeholder} text {path}\n" for path in files)
        path = folder / "noarch" / f"{name}-1.0-0.tar.bz2"
        with tarfile.open(path, "w:bz2") as archive:
            for member, text in members.items():
                entry = tarfile.TarInfo(member)
                entry.size, entry.mode = len(text), 0o755
                archive.addfile(entry, io.BytesIO(text.encode()))
        data = path.read_bytes()
        records[path.name] = index | {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
    (folder / "noarch/repodata.json").write_text(json.dumps({"packages": records}))

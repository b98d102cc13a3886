"""Small container images of busybox, and a registry on loopback to hold them."""

import base64
import hashlib
import io
import json
import platform
import shutil
import socket
import subprocess
import tarfile
import urllib.request
from contextlib import suppress
from pathlib import Path

from benchmarks.pools.pool import until
from benchmarks.pools.process import Process

APPTAINER = shutil.which("apptainer") or "/opt/apptainer/bin/apptainer"
BUSYBOX = "/usr/bin/busybox"
PROGRAMS = "cat echo env grep head id ls mkdir pwd rm sh sleep stat touch wc"
USER, PASSWORD = "ada", "open-sesame"
_PASSWORD_HASH = "$2b$04$7YtTsncxM3UJ8/pUHRSXt.vAhSu4FR.c1YS/IDlqu8oWGPYmnMNEq"  # bcrypt


def make_folder(root: Path, name="busybox"):
    """An image whose /name holds its name. As in most, /bin is a link."""
    for folder in ("usr/bin", "etc", "dev", "proc", "sys", "tmp", "var/tmp"):
        (root / folder).mkdir(parents=True)
    (root / "bin").symlink_to("usr/bin")
    shutil.copy(BUSYBOX, root / "usr/bin")
    for program in PROGRAMS.split():
        (root / "usr/bin" / program).symlink_to("/bin/busybox")
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    (root / "name").write_text(f"{name}\n")
    return root


def make_sif(path: Path, name="sif"):
    """An image that sets FROM_IMAGE, and whose runscript echoes."""
    root = make_folder(path.with_suffix(".root"), name)
    definition = path.with_suffix(".def")
    sections = '%environment\nexport FROM_IMAGE=image BOTH=image\n%runscript\necho runscript "$@"\n'
    definition.write_text(f"Bootstrap: localimage\nFrom: {root}\n{sections}")
    environment = {"PATH": f"{Path(APPTAINER).parent}:/usr/bin:/bin", "APPTAINER_CONFIGDIR": str(path.parent)}
    subprocess.run([APPTAINER, "--silent", "build", path, definition], env=environment, check=True)
    return path


class Registry:
    """Debian's docker-registry. A private one asks for USER and PASSWORD."""

    def __init__(self, folder: Path, is_private=False):
        folder.mkdir()
        self.folder = folder
        with socket.create_server(("127.0.0.1", 0)) as unused:
            self.address = f"127.0.0.1:{unused.getsockname()[1]}"
        settings = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(folder / "store")}},
            "http": {"addr": self.address},
        }
        if is_private:
            (folder / "htpasswd").write_text(f"{USER}:{_PASSWORD_HASH}\n")
            settings["auth"] = {"htpasswd": {"realm": "test", "path": str(folder / "htpasswd")}}
        (folder / "config.yml").write_text(json.dumps(settings))
        self._process = Process(["docker-registry", "serve", folder / "config.yml"], {}, folder / "log")
        until(self._is_up, every=0.05)

    def close(self):
        self._process.close()

    def _is_up(self):
        with suppress(OSError):
            return self._call("GET", f"http://{self.address}/v2/")

    def _call(self, method, url, body=None, kind="application/octet-stream"):
        login = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        headers = {"Authorization": f"Basic {login}", "Content-Type": kind}
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(urllib.request.Request(url, body, headers, method=method)) as response:
            return response.headers

    def push(self, repository, name=None, **config):
        """Its docker:// name. `config` is such as Entrypoint=[...]."""
        root = make_folder(self.folder / "root", name or repository)
        layer = io.BytesIO()
        with tarfile.open(fileobj=layer, mode="w") as archive:
            archive.add(root, ".")
        shutil.rmtree(root)
        blob = self._upload(repository, layer.getvalue(), "layer.v1.tar")
        description = {
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
            "os": "linux",
            "config": config,
            "rootfs": {"type": "layers", "diff_ids": [blob["digest"]]},
        }
        kind = "application/vnd.oci.image.manifest.v1+json"
        manifest = {
            "schemaVersion": 2,
            "mediaType": kind,
            "config": self._upload(repository, json.dumps(description).encode(), "config.v1+json"),
            "layers": [blob],
        }
        url = f"http://{self.address}/v2/{repository}/manifests/latest"
        self._call("PUT", url, json.dumps(manifest).encode(), kind)
        (self.folder / f"{repository}.layer").write_text(blob["digest"])
        return f"docker://{self.address}/{repository}"

    def _upload(self, repository, data, kind):
        digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
        place = self._call("POST", f"http://{self.address}/v2/{repository}/blobs/uploads/")["Location"]
        self._call("PUT", f"{place}&digest={digest}", data)
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": digest, "size": len(data)}

    def downloads(self, repository):
        """How many times the layer of the image that was last pushed there has been fetched."""
        digest = (self.folder / f"{repository}.layer").read_text()
        return (self.folder / "log").read_text().count(f'"GET /v2/{repository}/blobs/{digest} HTTP/1.1" 200')

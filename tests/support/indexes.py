"""A Python package index and an npm registry on loopback, and projects that use them."""

import base64
import io
import json
import tarfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import distribution
from pathlib import Path

from support import wheels
from support.repos import Executable, write_files
from support.servers import in_thread


class _Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.server.authorization not in (None, self.headers.get("Authorization")):
            self.send_error(401)
        else:
            super().do_GET()

    def log_message(self, *_):
        pass


class Index:
    def __init__(self, server, root):
        self.server, self.root = server, root
        self.url = f"http://127.0.0.1:{server.server_port}"

    def require_login(self, login):
        self.server.authorization = f"Basic {base64.b64encode(login.encode()).decode()}"

    def add_wheel(self, name, version="1.0", files=None, **more):
        folder = write_files(self.root / "simple" / name.replace("_", "-"), {})
        files = files or {f"{name}.py": f"VERSION = {version!r}"}
        return folder / wheels.write_wheel(folder, name, version, files, **more)

    def add_installed(self, name):
        """A real package, packed again from the tests' own environment."""
        found = distribution(name)
        code = [path for path in found.files if path.suffix != ".pyc" and ".dist-info" not in path.parts[0]]
        files = {str(path): path.locate().read_bytes() for path in code}
        hooks = {f"{name}-{found.version}.dist-info/entry_points.txt": found.read_text("entry_points.txt")}
        self.add_wheel(name, found.version, files | {path: text for path, text in hooks.items() if text})

    def add_npm(self, name, version="1.0.0", files=None, **fields):
        manifest = {"name": name, "version": version, **fields}
        files = {
            "index.js": f"module.exports = {version!r};",
            **(files or {}),
            "package.json": json.dumps(manifest),
        }
        with tarfile.open(
            write_files(self.root / "tarballs", {}) / f"{name}-{version}.tgz", "w:gz"
        ) as archive:
            for path, text in files.items():
                member = tarfile.TarInfo(f"package/{path}")
                member.size, member.mode = len(text.encode()), 0o755
                archive.addfile(member, io.BytesIO(text.encode()))
        listing = self.root / "npm" / name
        versions = json.loads(listing.read_text())["versions"] if listing.exists() else {}
        versions[version] = manifest | {"dist": {"tarball": f"{self.url}/tarballs/{name}-{version}.tgz"}}
        write_files(
            listing.parent,
            {name: json.dumps({"name": name, "dist-tags": {"latest": version}, "versions": versions})},
        )


@contextmanager
def serving(root):
    with in_thread(ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=root))) as server:
        server.authorization, server.requests = None, []
        yield Index(server, root)


def python_project(says="one", dependencies=("leftpad",), commands=("greet",), extra=""):
    """Its commands print `says`, the version of leftpad and their arguments."""
    scripts = "".join(f'{name} = "greeter:main"\n' for name in commands)
    return {
        "pyproject.toml": f"""
[build-system]
requires = []
build-backend = "wheels"
backend-path = ["."]

[project]
name = "greeter"
version = "1.0"
description = "Says hello to llamas"
dependencies = {json.dumps(list(dependencies))}
{extra}
[project.scripts]
{scripts}""",
        "wheels.py": Path(wheels.__file__).read_text(),
        "src/greeter.py": f"import sys, leftpad\ndef main(): print({says!r}, leftpad.VERSION, *sys.argv[1:])",
    }


def shell_project(says="one", command="greet"):
    return {f"bin/{command}": Executable(f'#!/bin/sh\necho {says} "$@"\n')}

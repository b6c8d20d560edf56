"""The back end for Seatbelt, which macOS has built in."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from orkas_host.base.atomic import delete_older_than
from orkas_host.base.folders import ensure_private_folder
from orkas_host.base.paths import path_and_parents
from orkas_host.safety.sandbox.guard_spec import GuardedPaths
from orkas_host.safety.sandbox.paths import Access, PathRules
from orkas_host.safety.sandbox.spec import LaunchOptions, PathDescriptors, SandboxSpec
from orkas_host.safety.sandbox.temp_folders import TEMP_DAYS

PROGRAM = "/usr/bin/sandbox-exec"

_DARWIN_USER_TEMP_DIR, _DARWIN_USER_CACHE_DIR = 65537, 65538
_SUBFOLDER = "orkas-host-"
# On macOS these would lie in the home folder, where on Linux they follow the XDG variables.
_CACHES = {
    "DENO_DIR": "deno",
    "GOCACHE": "go-build",
    "MPLCONFIGDIR": "matplotlib",
    "PIP_CACHE_DIR": "pip",
    "YARN_CACHE_FOLDER": "yarn",
    "xcrun_db": "xcrun_db",
}
# No service that resolves names is among these, since a query could carry data out.
_NETWORK = """(allow system-socket)
(allow network-bind network-inbound (local tcp "localhost:*"))
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.configd") (global-name "com.apple.trustd.agent"))"""
_STORED_OBJECTS = r"""(deny file-write-data file-write-unlink
  (require-all (subpath PATH) (regex #"/([0-9a-f][0-9a-f]/[0-9a-f]+|pack/pack-[^/]+)$")))"""
_SOCKETS = """({0} network-bind network-inbound (local unix-socket (subpath PATH)))
({0} network-outbound (remote unix-socket (subpath PATH)))"""
_BY_ACCESS = {
    Access.NONE: "(deny file-read-data file-read-xattr file-write* {0})",
    Access.READ: "(allow file-read-data file-read-xattr {0}) (deny file-write* {0})",
    Access.WRITE: "(allow file-read-data file-read-xattr file-write* {0})",
}


@dataclass(frozen=True)
class Seatbelt:
    user_folders: tuple[str, ...]
    """These are the user's temp and cache folders, which `mktemp` and Apple's tools use despite TMPDIR."""
    name = "seatbelt"
    supervises = False

    @classmethod
    def of_this_mac(cls) -> "Seatbelt":
        folders = map(os.confstr, (_DARWIN_USER_TEMP_DIR, _DARWIN_USER_CACHE_DIR))
        return cls(tuple(os.path.realpath(folder) for folder in folders if folder))

    def __str__(self) -> str:
        return "Seatbelt"

    def enforced(self, rules: PathRules) -> PathRules:
        return rules

    def prepare(self, spec: SandboxSpec, descriptors: PathDescriptors) -> LaunchOptions:
        """Pass the paths as parameters, so that no file's name is read as part of the profile."""
        subfolder = _SUBFOLDER + hashlib.sha256(os.fsencode(spec.temp)).hexdigest()[:8]
        entries = [*_profile_rules(spec), *self._subfolder_rules(subfolder)]
        lines = [rule.replace("PATH", f'(param "P{number}")') for number, (rule, _) in enumerate(entries)]
        profile = "\n".join([Path(__file__).with_suffix(".sb").read_text(), *_network_rules(spec), *lines])
        parameters = [f"-DP{number}={path}" for number, (_, path) in enumerate(entries)]
        variables = {name: f"{spec.cache}/{place}" for name, place in _CACHES.items() if spec.cache} | {
            "DIRHELPER_USER_DIR_SUFFIX": subfolder,  # macOS adds this to the paths of the user's folders.
            "MAC_CHROMIUM_TMPDIR": spec.temp,
            "TMPDIR": spec.temp,
            "TMPPREFIX": f"{spec.temp}/zsh",
        }
        return LaunchOptions(variables, before_command=[PROGRAM, "-p", profile, *parameters, "--"])

    def _subfolder_rules(self, name: str) -> Iterator[tuple[str, str]]:
        """Give the child a subfolder of each of the user's folders, whose other files are other programs'."""
        for folder in self.user_folders:
            if not (own := Path(folder, name)).exists():
                delete_older_than(own.parent, TEMP_DAYS, _SUBFOLDER)
            os.utime(ensure_private_folder(own))
            yield _BY_ACCESS[Access.WRITE].format("(subpath PATH)"), str(own)
            yield "(deny file-write-unlink (literal PATH))", str(own)
            yield _SOCKETS.format("allow"), str(own)


def _network_rules(spec: SandboxSpec) -> Iterator[str]:
    if spec.egress:
        yield _NETWORK
        for port in (spec.egress.port, *spec.egress.local_ports):
            yield f'(allow network-outbound (remote tcp "localhost:{port:d}"))'


def _profile_rules(spec: SandboxSpec) -> Iterator[tuple[str, str]]:
    """Yield each rule with its path. Of two rules that match, the later one decides."""
    rules, listable = spec.rules, [*map(os.path.realpath, spec.listable)]
    for path in sorted(rules.by_path):
        yield _BY_ACCESS[rules.by_path[path]].format("(subpath PATH)"), path
    yield from (("(allow file-read-data (literal PATH))", folder) for folder in listable)
    for path in spec.single_files:
        yield "(allow file-read-data file-write* (prefix PATH))", f"{path}."
    found = spec.guard.survey() if spec.guard else GuardedPaths()
    guarded = [path for path in found.read_only() if rules.access_to(path) == Access.WRITE]
    yield from (("(deny file-write* (subpath PATH))", path) for path in guarded)
    yield from ((_STORED_OBJECTS, f"{folder}/objects") for folder in found.git_folders)
    history = ("logs/HEAD", "objects/pack", "refs/heads")
    kept = [f"{folder}/{name}" for folder in found.git_folders for name in history]
    above = {folder for path in (*rules.exceptions(), *guarded, *kept) for folder in path_and_parents(path)}
    for folder in sorted(above):
        if rules.access_to(folder) == Access.WRITE:  # Renaming it would carry its files out of the rules.
            yield "(deny file-write-unlink (literal PATH))", folder
    for path in sorted(rules.by_path) if spec.sockets else ():
        yield _SOCKETS.format("allow" if rules.by_path[path] == Access.WRITE else "deny"), path
    yield from ((_SOCKETS.format("allow"), path) for path in dict.fromkeys((spec.temp, *spec.connectable)))

"""The back end for Seatbelt, which macOS has built in."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from orkas_host.base.atomic import delete_older_than
from orkas_host.base.folders import ensure_private_folder
from orkas_host.base.paths import path_and_parents
from orkas_host.safety.guard import agent_files, git_code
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
_HISTORY = ("logs", "logs/HEAD", "objects", "objects/pack", "refs", "refs/heads")
_STORED_OBJECTS = "objects/([0-9a-f][0-9a-f]/[0-9a-f]+|pack/pack-[^/]+)$"
_SOCKETS = """({0} network-bind network-inbound (local unix-socket {1}))
({0} network-outbound (remote unix-socket {1}))"""
_BY_ACCESS = {
    Access.NONE: "(deny file-read-data file-read-xattr file-write* {0})",
    Access.READ: "(allow file-read-data file-read-xattr {0}) (deny file-write* {0})",
    Access.WRITE: "(allow file-read-data file-read-xattr file-write* {0})",
}


class _Parameters:
    """Paths are passed as parameters, so that no file's name is read as part of the profile."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}

    def filter(self, kind: str, path: str) -> str:
        return f'({kind} (param "P{self.numbers.setdefault(path, len(self.numbers))}"))'

    def deny_in(self, folders: Iterable[str], operations: str, patterns: Sequence[str]) -> Iterator[str]:
        """Deny what starts with a pattern in one of the folders.

        Folders of one depth share a rule, since a rule for each would soon pass the limit on arguments.
        """
        by_depth = defaultdict(list)
        for folder in dict.fromkeys(folders):
            by_depth[folder.rstrip("/").count("/")].append(self.filter("subpath", folder))
        for depth, places in by_depth.items():
            names = " ".join(f'(regex #"^{"/[^/]+" * depth}/{each}")' for each in patterns)
            yield f"(deny {operations} (require-all (require-any {' '.join(places)}) (require-any {names})))"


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
        subfolder = _SUBFOLDER + hashlib.sha256(os.fsencode(spec.temp)).hexdigest()[:8]
        paths = _Parameters()
        rules = [*_network_rules(spec), *_file_rules(spec, paths), *self._subfolder_rules(subfolder, paths)]
        profile = "\n".join([Path(__file__).with_suffix(".sb").read_text(), *rules])
        parameters = [f"-DP{number}={path}" for path, number in paths.numbers.items()]
        variables = {name: f"{spec.cache}/{place}" for name, place in _CACHES.items() if spec.cache} | {
            "DIRHELPER_USER_DIR_SUFFIX": subfolder,  # macOS adds this to the paths of the user's folders.
            "MAC_CHROMIUM_TMPDIR": spec.temp,
            "TMPDIR": spec.temp,
            "TMPPREFIX": f"{spec.temp}/zsh",
        }
        return LaunchOptions(variables, before_command=[PROGRAM, "-p", profile, *parameters, "--"])

    def _subfolder_rules(self, name: str, paths: _Parameters) -> Iterator[str]:
        """Give the child a subfolder of each of the user's folders, whose other files are other programs'."""
        for folder in self.user_folders:
            if not (own := Path(folder, name)).exists():
                delete_older_than(own.parent, TEMP_DAYS, _SUBFOLDER)
            os.utime(ensure_private_folder(own))
            yield _BY_ACCESS[Access.WRITE].format(inside := paths.filter("subpath", str(own)))
            yield f"(deny file-write-unlink {paths.filter('literal', str(own))})"
            yield _SOCKETS.format("allow", inside)


def _network_rules(spec: SandboxSpec) -> Iterator[str]:
    if spec.egress:
        yield _NETWORK
        for port in (spec.egress.port, *spec.egress.local_ports):
            yield f'(allow network-outbound (remote tcp "localhost:{port:d}"))'


def _file_rules(spec: SandboxSpec, paths: _Parameters) -> Iterator[str]:
    """Of two rules that match, the later one decides."""
    accesses = [(paths.filter("subpath", path), each) for path, each in sorted(spec.rules.by_path.items())]
    yield from (_BY_ACCESS[access].format(inside) for inside, access in accesses)
    for folder in spec.listable:
        yield f"(allow file-read-data {paths.filter('literal', os.path.realpath(folder))})"
    for path in spec.single_files:
        yield f"(allow file-read-data file-write* {paths.filter('prefix', f'{path}.')})"
    yield from _guard_rules(spec.guard.survey() if spec.guard else GuardedPaths(), spec.rules, paths)
    for inside, access in accesses if spec.sockets else ():
        yield _SOCKETS.format("allow" if access == Access.WRITE else "deny", inside)
    for path in dict.fromkeys((spec.temp, *spec.connectable)):
        yield _SOCKETS.format("allow", paths.filter("subpath", path))


def _guard_rules(found: GuardedPaths, rules: PathRules, paths: _Parameters) -> Iterator[str]:
    projects, git_folders = found.agents_projects(), found.git_folders
    in_folders = (f"{_any_of([folder])}/{_any_of(names)}" for folder, names in agent_files.FOLDERS.items())
    guarded = [f"{each}(/|$)" for each in (_any_of(agent_files.FILES), *in_folders)]
    yield from paths.deny_in(projects, "file-write*", guarded)
    yield from paths.deny_in(git_folders, "file-write*", [f"{_any_of(sorted(git_code.NAMES))}(/|$)"])
    yield from paths.deny_in(git_folders, "file-write-data file-write-unlink", [_STORED_OBJECTS])
    others = [*found.git_pointers(), *found.indirect]
    yield from (f"(deny file-write* {paths.filter('subpath', path)})" for path in others)
    # Renaming a folder would carry its files out of the rules.
    yield from paths.deny_in(projects, "file-write-unlink", [f"{_any_of(agent_files.FOLDERS)}$"])
    yield from paths.deny_in(git_folders, "file-write-unlink", [f"{_any_of(_HISTORY)}$"])
    kept = (*rules.exceptions(), *projects, *git_folders, *others)
    for folder in sorted({folder for path in kept for folder in path_and_parents(path)}):
        if rules.access_to(folder) == Access.WRITE:
            yield f"(deny file-write-unlink {paths.filter('literal', folder)})"


def _any_of(names: Iterable[str]) -> str:
    """Match the names in any case, which the usual Mac disk ignores. Seatbelt has no flag for that."""
    pattern = "|".join(names).replace(".", r"\.")
    return "({})".format("".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else c for c in pattern))

"""The back end for Seatbelt, which macOS has built in."""

from collections.abc import Iterator
from dataclasses import dataclass

from orkas_host.base.paths import path_and_parents
from orkas_host.safety.sandbox.guard_spec import GuardedPaths
from orkas_host.safety.sandbox.paths import Access, PathRules
from orkas_host.safety.sandbox.spec import LaunchOptions, PathDescriptors, SandboxSpec

PROGRAM = "/usr/bin/sandbox-exec"

# The services are what looking up users, fonts and the temp folder need. The keychain's is not among them.
_ALWAYS = r"""(version 1)
(deny default)
(allow process-exec process-fork)
(allow process-info* signal (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow ipc-posix-sem file-read-metadata)
(allow ipc-posix-shm (ipc-posix-name-prefix "/psm_") (ipc-posix-name-prefix "/__KMP_"))
(allow mach-lookup
  (global-name "com.apple.bsd.dirhelper") (global-name "com.apple.fonts") (global-name "com.apple.logd")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read-data (literal "/"))
(allow file-read* file-write-data file-ioctl (regex #"^/dev/(null|zero|u?random|tty|fd/[0-9]+)$"))
(allow file-ioctl (regex #"^/dev/ttys[0-9]+$"))
(deny file-ioctl (ioctl-command TIOCSTI))"""
# No service that resolves names is among these, since a query could carry data out.
_NETWORK = """(allow system-socket)
(allow network-bind network-inbound (local tcp "localhost:*"))
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.configd") (global-name "com.apple.trustd.agent"))"""
_STORED_OBJECTS = r"""(deny file-write-data file-write-unlink
  (require-all (subpath PATH) (regex #"/([0-9a-f][0-9a-f]/[0-9a-f]+|pack/pack-[^/]+)$")))"""
_BY_ACCESS = {
    Access.NONE: "(deny file-read-data file-read-xattr file-write* {0})",
    Access.READ: "(allow file-read-data file-read-xattr {0}) (deny file-write* {0})",
    Access.WRITE: "(allow file-read-data file-read-xattr file-write* {0})",
}


@dataclass(frozen=True)
class Seatbelt:
    name = "seatbelt"
    supervises = False

    def __str__(self) -> str:
        return "Seatbelt"

    def enforced(self, rules: PathRules) -> PathRules:
        return rules

    def prepare(self, spec: SandboxSpec, descriptors: PathDescriptors) -> LaunchOptions:
        """Pass the paths as parameters, so that no file's name is read as part of the profile."""
        entries = list(_profile_rules(spec))
        lines = [rule.replace("PATH", f'(param "P{number}")') for number, (rule, _) in enumerate(entries)]
        profile = "\n".join([_ALWAYS, *_network_rules(spec), *lines])
        parameters = [f"-DP{number}={path}" for number, (_, path) in enumerate(entries)]
        wrapper = [PROGRAM, "-p", profile, *parameters, "--"]
        return LaunchOptions({"TMPDIR": spec.temp}, before_command=wrapper)


def _network_rules(spec: SandboxSpec) -> Iterator[str]:
    if spec.egress:
        yield _NETWORK
        for port in (spec.egress.port, *spec.egress.local_ports):
            yield f'(allow network-outbound (remote tcp "localhost:{port:d}"))'


def _profile_rules(spec: SandboxSpec) -> Iterator[tuple[str, str]]:
    """Yield each rule with its path. Of two rules that match, the later one decides."""
    rules = spec.rules
    for path in sorted(rules.by_path):
        yield _BY_ACCESS[rules.by_path[path]].format("(subpath PATH)"), path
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
    yield "(allow network-bind network-outbound (subpath PATH))", spec.temp
    for path in sorted(rules.by_path) if spec.sockets else ():
        verdict = "allow" if rules.by_path[path] == Access.WRITE else "deny"
        yield f"({verdict} network-bind network-outbound (subpath PATH))", path

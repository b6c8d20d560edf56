"""The bubblewrap back end, which gives a child its own file tree, processes and network."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.paths import is_within, link_target, path_and_parents
from orkas_host.safety.process.keeper.lockdown import KEPT_CAPABILITIES
from orkas_host.safety.sandbox.backends import landlock, seccomp
from orkas_host.safety.sandbox.guard_spec import GuardSpec
from orkas_host.safety.sandbox.paths import Access, PathRules, open_without_links
from orkas_host.safety.sandbox.spec import LaunchOptions, PathDescriptors, PrivateMount, SandboxSpec

MAX_MOUNTS = 2000

_TEMP = "/tmp"
_READING = os.O_RDONLY | os.O_NONBLOCK
_ISOLATION = (
    "--unshare-pid",
    "--as-pid-1",
    "--unshare-ipc",
    "--unshare-net",
    "--proc",
    "/proc",
    "--dev",
    "/dev",
)


@dataclass(frozen=True)
class Bubblewrap:
    program: str
    landlock_version: int
    """Landlock adds what mounts cannot: others' sockets stay closed even where they are in sight."""
    supervises: bool = True
    """Without a supervisor, mounts guard the files that exist at the start."""
    name = "bubblewrap"

    def __str__(self) -> str:
        is_layered = self.landlock_version >= landlock.SCOPES
        layers = f"bubblewrap{f', Landlock (ABI {self.landlock_version})' if is_layered else ''} and seccomp"
        return layers if self.supervises else f"{layers}, without a supervisor"

    @property
    def has_overlays(self) -> bool:
        """Return whether this bubblewrap has overlays, which came with version 0.11."""
        return b"--tmp-overlay" in Path(self.program).read_bytes()

    def enforced(self, rules: PathRules) -> PathRules:
        return rules

    def prepare(self, spec: SandboxSpec, descriptors: PathDescriptors) -> LaunchOptions:
        shares_temp = spec.rules.access_to(_TEMP) != Access.NONE
        guard = spec.guard if self.supervises else None
        mounts = _mounts(_with_guarded(spec.rules, spec.guard) if spec.guard and not guard else spec.rules)
        _check_count(len(mounts))
        root = ["--bind", "/", "/"] if mounts.pop("/", None) else []
        argv = [self.program, *root, *_ISOLATION, *_capabilities()]
        offered = (*spec.private_mounts, PrivateMount(_TEMP, spec.temp, "TMPDIR"))
        private_mounts = [each for each in offered if _can_mount(each, spec)]
        argv += _file_tree(mounts, {each.target: each.source for each in private_mounts}, spec, descriptors)
        argv += [word for each in spec.overlaid for word in ("--overlay-src", each, "--tmp-overlay", each)]
        writable = [mount.source for mount in private_mounts]
        writable += [path for path, access in mounts.items() if access == Access.WRITE]
        refused = seccomp.SeccompRules(
            internet=False,
            unsupervised_connections=self.supervises and spec.egress is not None,
            unix_sockets=shares_temp and not spec.sockets and self.landlock_version < landlock.UNIX_SOCKETS,
            shared_group=self.landlock_version < landlock.SCOPES and any(map(os.isatty, descriptors.streams)),
            unsupervised_writes=guard is not None,
        )
        return LaunchOptions(
            {"TMPDIR": spec.temp} | {each.variable: each.target for each in private_mounts if each.variable},
            before_keeper=[*argv, "--"],
            ruleset=self._ruleset(writable, spec, descriptors),
            has_own_network=True,
            seccomp=refused,
            guard=guard
            and replace(guard, unguarded=[*guard.unguarded, *(each.target for each in private_mounts)]),
        )

    def _ruleset(self, writable: list[str], spec: SandboxSpec, descriptors: PathDescriptors) -> int | None:
        if self.landlock_version < landlock.SCOPES:
            return None
        # Any rule about files forbids moving one to another folder, unless that is allowed again.
        closes_sockets = self.landlock_version >= landlock.UNIX_SOCKETS and not spec.sockets
        rights = landlock.CONNECT | landlock.MOVE if closes_sockets else 0
        ruleset = landlock.Ruleset(self.landlock_version, rights, descriptors)
        for path in writable:
            ruleset.allow(path, landlock.MOVE)
        for path in spec.connectable:
            ruleset.allow(path, landlock.CONNECT)
        return ruleset.descriptor


def _with_guarded(rules: PathRules, guard: GuardSpec) -> PathRules:
    """Make guarded files read-only, and all of `.git`, since a mount cannot tell a commit from a deletion."""
    found = guard.survey()
    histories = (each for each in found.git_folders if each.partition("/.git")[0] not in guard.committable)
    existing = (each for each in (*found.read_only(), *histories) if os.path.realpath(each) == each)
    frozen = {each: Access.READ for each in existing if rules.access_to(each) == Access.WRITE}
    return PathRules({**rules.by_path, **frozen})


def _mounts(rules: PathRules) -> dict[str, Access]:
    mounts = {
        path: access
        for path, access in rules.by_path.items()
        if access != rules.access_to(os.path.dirname(path))
        and os.path.lexists(path)
        and not os.path.islink(path)
    }
    # A mount point cannot be renamed. Any other folder could be, and a new one put in its place.
    above = {folder for path in mounts for folder in path_and_parents(path)}
    pins = (folder for folder in above if rules.access_to(folder) == Access.WRITE)
    return dict.fromkeys(pins, Access.WRITE) | mounts


def _can_mount(mount: PrivateMount, spec: SandboxSpec) -> bool:
    """Return whether to use a mount. A file mounted in it leaves an empty twin, which only /tmp can bear."""
    target, source, _ = mount
    if spec.rules.access_to(target) or os.path.islink(source):
        return False
    inside = (path for path in spec.rules.by_path if os.path.dirname(path) == target)
    return source == spec.temp or not (is_within(spec.home, target) or any(map(os.path.isfile, inside)))


def _file_tree(
    mounts: dict[str, Access], private_mounts: dict[str, str], spec: SandboxSpec, descriptors: PathDescriptors
) -> Iterator[str]:
    paths = [*mounts, *spec.links, *private_mounts, spec.workspace, spec.home]
    entries = (
        _entries_leading_to(target, source, paths, spec.links) for target, source in private_mounts.items()
    )
    tops = dict.fromkeys(chain.from_iterable(entries), Access.NONE)
    blanks = [] if spec.rules.access_to("/") else ["/"]
    everything = {**tops, **dict.fromkeys(private_mounts, Access.WRITE), **mounts}
    holders = {folder for path in (*paths, *tops) for folder in path_and_parents(os.path.dirname(path))}
    # bubblewrap reads the whole table for each mount, and /sys can add dozens of rows.
    for path, access in sorted(everything.items(), key=lambda each: (each[0].startswith("/sys/"), each)):
        if not access and os.path.exists(path) and not os.path.islink(path):
            descriptors.watch(path)
        if access and path in descriptors.unstable and os.path.isfile(path):
            # No file can be mounted once it is replaced, and a mount would not follow the next save anyway.
            yield from ("--ro-bind-data", str(descriptors.keep(open_without_links(path, _READING))), path)
        elif access:
            handle = descriptors.open_for_child(private_mounts.get(path, path))
            yield from ("--bind-fd" if access == Access.WRITE else "--ro-bind-fd", str(handle), path)
        elif path in holders and os.path.isdir(path):
            blanks.append(path)
            yield from ("--tmpfs", path)
        elif os.path.isdir(path):  # At once, since the start fails if somebody removes the folder in between.
            yield from ("--tmpfs", path, "--remount-ro", path)
        elif spec.rules.access_to(os.path.dirname(path)) and os.path.lexists(path):
            yield from ("--ro-bind", os.devnull, path)
    yield from _links_and_folders(spec, private_mounts)
    # Or a file written there would vanish with the script, and nobody be told.
    for blank in blanks:
        yield from ("--remount-ro", blank)


def _links_and_folders(spec: SandboxSpec, private_mounts: Mapping[str, str]) -> Iterator[str]:
    """Yield the arguments for the links and folders that no mount brings along."""
    for link, target in spec.links.items():
        if not (spec.rules.access_to(link) or os.path.dirname(link) in private_mounts):
            yield from ("--symlink", target, link)
    for folder in (spec.workspace, spec.home):
        if not spec.rules.access_to(folder):
            yield from ("--dir", folder)


def _entries_leading_to(
    target: str, source: str, paths: list[str], links: Mapping[str, str]
) -> Iterator[str]:
    """Yield the entries of the real `target` that lead to `paths`, which must not be writable in `source`.

    Those that are links are made here, since `source` lasts and bubblewrap may find them there.
    """
    with suppress(FileExistsError):
        os.mkdir(source, 0o700)
    names = {path[len(target) + 1 :].partition("/")[0] for path in paths if path.startswith(f"{target}/")}
    with PathDescriptors() as descriptors:
        folder = descriptors.open_for_child(source)
        for name in names:
            link = links.get(top := f"{target}/{name}")
            if _is_in_the_way(f"{source}/{name}", top, link):
                os.rename(name, f"{name[:50]}.{os.urandom(4).hex()}", src_dir_fd=folder, dst_dir_fd=folder)
            if link is None:
                yield top
            else:
                with suppress(FileExistsError):
                    os.symlink(link, name, dir_fd=folder)


def _is_in_the_way(entry: str, real: str, target: str | None) -> bool:
    """Return whether an entry is a script's link, which bubblewrap would follow, or of the wrong type."""
    if not os.path.lexists(entry):
        return False
    return link_target(entry) != target or (target is None and os.path.isfile(entry) != os.path.isfile(real))


def _capabilities() -> Iterator[str]:
    if os.getuid() == 0:
        yield from ("--cap-drop", "ALL")
        yield from (word for name in KEPT_CAPABILITIES for word in ("--cap-add", name))


def _check_count(mounts: int) -> None:
    if mounts > MAX_MOUNTS:
        raise OrkasError(
            "cannot_confine",
            f"The workspace and the granted folders need {mounts:,} mounts, and the most is {MAX_MOUNTS:,}. "
            "Work in a folder with fewer entries or repos, and not in the home folder.",
        )

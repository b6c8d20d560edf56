"""The message that tells a new keeper what to start and how to confine it. It is read as `KeeperConfig`."""

import marshal
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from orkas_host.safety.process.inherited_limits import InheritedLimits
from orkas_host.safety.process.keeper.main import SIZE_BYTES
from orkas_host.safety.sandbox.backends import seccomp
from orkas_host.safety.sandbox.spec import HiddenFolders, LaunchOptions, PathDescriptors, SandboxSpec

UNSUPERVISED = {
    "guard": None,
    "lock": 0,
    "change_log": 0,
    "skills_record": 0,
    "single_files": (),
    "temp": "",
    "limits": None,
    "stays": False,
    "is_lasting": False,
    "socket_channel": 0,
    "ports": (),
    "proxy_channel": 0,
    "proxy_ports": (),
}
_KEPT_DESCRIPTORS = ("lock", "change_log", "skills_record", "socket_channel", "proxy_channel")


def supervision_config(
    spec: SandboxSpec, options: LaunchOptions, descriptors: PathDescriptors
) -> dict[str, object]:
    config: dict[str, object] = {
        **UNSUPERVISED,
        "limits": spec.limits and vars(spec.limits),
        "stays": spec.keeps_leftovers,
        "is_lasting": spec.is_long_running,
    }
    if spec.socket_channel:
        config |= {"socket_channel": descriptors.keep(os.dup(spec.socket_channel)), "ports": [*spec.ports]}
    if egress := spec.egress:
        ports = [egress.port, *egress.local_ports] if options.has_own_network else []
        config |= {"proxy_channel": descriptors.keep(os.dup(egress.channel)), "proxy_ports": ports}
    if options.guard is None:
        return config
    return config | {
        "guard": options.guard.arguments,
        "lock": descriptors.keep(os.open(spec.lock_file, os.O_RDWR | os.O_CREAT, 0o600)),
        "change_log": spec.change_log and descriptors.keep(os.dup(spec.change_log)),
        "skills_record": spec.skills_record and descriptors.keep(os.dup(spec.skills_record)),
        "single_files": [*spec.single_files],
        "temp": options.variables["TMPDIR"],
    }


def keeper_message(
    argv: Sequence[str],
    environment: Mapping[str, str],
    folder: Path,
    inherited: InheritedLimits | None,
    options: LaunchOptions,
    descriptors: Sequence[int],
    supervision: Mapping[str, object],
    own_group: bool,
) -> bytes:
    private = [
        *filter(None, [options.ruleset, options.tcp_ruleset, *map(supervision.get, _KEPT_DESCRIPTORS)])
    ]
    config = {
        "argv": [*map(os.fsencode, argv)],
        "environment": {os.fsencode(key): os.fsencode(value) for key, value in environment.items()},
        "folder": bytes(folder),
        "own_group": own_group,
        "spent": [descriptor for descriptor in descriptors if descriptor not in private],
        "private": private,
        "ruleset": options.ruleset,
        "tcp_ruleset": options.tcp_ruleset,
        "has_own_network": options.has_own_network,
        "seccomp": seccomp.program(options.seccomp) if options.seccomp else b"",
        "seccomp_call": seccomp.seccomp_call() if options.seccomp else 0,
        "supervised_calls": seccomp.supervised_calls(options.seccomp) if options.seccomp else {},
        "announces_start": bool(options.before_keeper),
        "inherited": inherited and tuple(inherited),
        **supervision,
        "hiding": options.hiding and _encoded(options.hiding),
    }
    data = marshal.dumps(config)
    return len(data).to_bytes(SIZE_BYTES) + data


def _encoded(hiding: HiddenFolders) -> object:
    shown = [(os.fsencode(source), os.fsencode(place), writable) for source, place, writable in hiding.shown]
    return [*map(os.fsencode, hiding.folders)], shown

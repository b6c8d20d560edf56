"""Take over a file that `orkas pkg lock` has written. It is replaced, so nothing is left out."""

import os
from dataclasses import replace

from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.project_root import LOCK
from orkas_host.projects.manifest import PackageEntry
from orkas_pkg.lockfile import Lock, Pin, read_lock
from orkas_pkg.projects.draft import ProjectDraft
from orkas_pkg.projects.takeover.steps import add_package


def take_over(draft: ProjectDraft) -> ProjectDraft:
    lock = read_lock(draft.root / LOCK)
    draft = replace(draft, data=draft.data or b"")
    for pin in (pin for pin in lock.packages if pin.name not in draft.manifest.packages):
        entry, commit = _entry_for(draft, lock, pin), pin.commit if len(pin.commit or "") == 40 else None
        pinned = {} if entry.is_local else {"commit": commit, "version": pin.version, "digest": pin.digest}
        try:
            draft = add_package(entry, draft, pin.name, **pinned)
        except (OrkasError, ValueError) as error:
            advice = f"Move {LOCK} away, or remove that package from it."
            raise OrkasError(
                "bad_lock", f"Cannot take over {pin.name}: {describe_error(error)}. {advice}"
            ) from error
    return replace(draft, optional=frozenset())


def _entry_for(draft: ProjectDraft, lock: Lock, pin: Pin) -> PackageEntry:
    plugin, _, name = (pin.plugin or "").partition("@")
    for market in lock.markets:
        if market.name == name and not market.source.startswith(("/", "file:")):
            return PackageEntry(market.source, market.ref, plugin=plugin, dependencies=pin.added)
    source = pin.source.removeprefix("file://")
    source = f"./{os.path.relpath(source, draft.root)}" if source.startswith("/") else source
    ref = pin.commit if pin.commit and len(pin.commit) < 40 else pin.ref  # A project pins only whole ids.
    return PackageEntry(
        source, ref, pin.subfolder, () if pin.all_skills else pin.skills, dependencies=pin.added
    )

"""Changing a package that is installed."""

import shutil
import tempfile
import time
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from pathlib import Path

from orkas_host.base.atomic import staged
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders, private
from orkas_host.base.locks import locked
from orkas_host.base.stored import expect, read_stored, write_stored
from orkas_host.packages.disabled import changing_disabled
from orkas_host.packages.registry import FILES, FORMAT, RECORD, TREE, Package, Registry
from orkas_pkg.hosting import changed_files


def changing_packages(folders: Folders) -> AbstractContextManager[None]:
    return locked(folders.locks / "packages")


def save(package: Package) -> None:
    write_stored(package.folder / RECORD, FORMAT, asdict(package.record))


def set_enabled(folders: Folders, name: str, *, enabled: bool) -> Package:
    with changing_packages(folders):
        package = Registry(folders).get(name)
        package = replace(package, record=replace(package.record, enabled=enabled))
        save(package)
    return package


def remove(folders: Folders, name: str) -> Path | None:
    """Remove a package. If the user changed or added files in it, returns the folder that now has them."""
    registry = Registry(folders)
    with staged(folders) as bin, changing_packages(folders), changing_disabled(folders) as disabled:
        folder = registry.folder_of(name)
        disabled -= {key for key in disabled if key.startswith(f"{name}/")}
        try:
            tree = registry.get(name).tree
            fingerprints = read_stored(
                tree.with_name(FILES), FORMAT, lambda fields: expect(dict, fields["files"])
            )
            changed = list(changed_files(tree, fingerprints))
        except (OrkasError, OSError, RecursionError):
            # There is no telling what is the user's, so all of it is kept.
            return folder.rename(_keep_folder(folders, name) / name)
        kept = _keep(changed, tree, _keep_folder(folders, name)) if changed else None
        folder.rename(bin / TREE)
    return kept


def _keep_folder(folders: Folders, name: str) -> Path:
    return Path(tempfile.mkdtemp(dir=private(folders.kept), prefix=f"{name}-{time.strftime('%Y%m%d')}-"))


def _keep(files: list[Path], tree: Path, destination: Path) -> Path:
    for file in files:
        copy = destination / file.relative_to(tree)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, copy, follow_symlinks=False)
    return destination

"""The items that are files: custom skills, the memory, and the user's instructions and profile."""

import base64
import hashlib
import json
import os
import shutil
import stat
import time
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from orkas_host.base.atomic import delete_tree, write_atomically
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import ensure_private_folder
from orkas_host.memory.drafts import merged
from orkas_host.memory.notes import memory_lock
from orkas_host.safety.permissions.grants import Grants
from orkas_host.sync.items import ItemKind, encode_value

MAX_SKILL_BYTES = 50 << 20
SETTLED_NS = 2_100_000_000
"""A file that has changed this recently could change again and keep its timestamp."""

_LEFT_OUT = frozenset({".DS_Store", ".git", ".venv", "__pycache__", "node_modules", "venv"})
_FILE, _PROGRAM, _LINK = "file", "program", "link"


class SkillItems(ItemKind):
    """An item is a whole folder among the custom skills, since its files belong together."""

    name = "skill"

    def stamps(self) -> Mapping[str, str]:
        with suppress(FileNotFoundError), os.scandir(_reachable(self.folders.custom_skills)) as entries:
            return {
                each.name: _stamp_of(each.path)
                for each in entries
                if each.name[0] != "." and not each.is_file()
            }
        return {}

    def read(self, name: str) -> bytes | None:
        if (folder := _inside(self.folders.custom_skills, name)).is_symlink():
            raise OrkasError("not_synced", "It is a link to a folder elsewhere, so it is not synced.")
        if not folder.exists():
            return None
        files = dict(_files_in(str(folder)))
        if sum(status.st_size for status in files.values()) > MAX_SKILL_BYTES:
            raise OrkasError("not_synced", f"It has over {MAX_SKILL_BYTES >> 20} MiB, so it is not synced.")
        return encode_value(
            {path.removeprefix(f"{folder}/"): _packed(path, each) for path, each in files.items()}
        )

    def write(self, name: str, content: bytes | None) -> None:
        """Work in a folder that no scan enters, among the skills, which may be on a disk of their own."""
        folder = _inside(self.folders.custom_skills, name)
        aside, left_out = ensure_private_folder(folder.with_name(".trash")), [*_left_out_of(folder)]
        draft, old = aside / "sync-draft", aside / f"{name}-{os.urandom(4).hex()}"
        delete_tree(draft)
        if content is not None:
            _unpack(json.loads(content), draft)
            for path in left_out:
                _copy(path, _new_path(draft, str(path.relative_to(folder))))
        with suppress(FileNotFoundError):
            folder.rename(old)
        if content is not None:
            draft.rename(folder)
        elif any(each.name == ".git" for each in left_out):  # A restore would not bring that history back.
            shutil.move(old, ensure_private_folder(self.folders.kept) / old.name)
        delete_tree(old)
        with suppress(OSError):
            aside.rmdir()

    def describe(self, content: bytes) -> list[str]:
        from orkas_host.safety.key_files.detection import is_key_file_name  # Slow to import.

        lines = []
        for path, (kind, encoded) in json.loads(content).items():
            data = base64.b64decode(encoded)
            is_hidden = b"\0" in data or is_key_file_name(path)
            summary = f"({len(data):,} bytes, {hashlib.sha256(data).hexdigest()[:4]})"
            text = summary if is_hidden else data.decode(errors="replace")
            lines += [f"== {kind} {path}", *text.splitlines()]
        return lines

    def why_consent(self, name: str, old: bytes | None, new: bytes | None) -> str | None:
        owners = (f"{grant.owner}/" for grant in Grants(self.folders).all())
        has_network = new and any(owner.startswith(f"skill custom:{name}/") for owner in owners)
        return "Its scripts have hosts granted on this machine." if has_network else None


class TextFileItems(ItemKind):
    @property
    @abstractmethod
    def root(self) -> Path: ...

    def read(self, name: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return _reachable(_inside(self.root, name)).read_bytes()
        return None

    def write(self, name: str, content: bytes | None) -> None:
        if content is None:
            _inside(self.root, name).unlink()
        else:
            write_atomically(_inside(self.root, name), content)


class MemoryItems(TextFileItems):
    """Reflection's own records stay out, since they quote conversations."""

    name = "memory"

    @property
    def root(self) -> Path:
        return self.folders.memory

    def stamps(self) -> Mapping[str, str]:
        return {str(file.relative_to(self.root)): "" for file in _reachable(self.root).rglob("[!.]*.md")}

    def merge(self, name: str, mine: bytes, base: bytes, theirs: bytes) -> bytes | None:
        """Each line of a list of notes is an entry of its own."""
        with suppress(UnicodeError):
            if not name.endswith("/SKILL.md"):
                return (merged(*(each.decode("utf-8-sig") for each in (mine, base, theirs))) + "\n").encode()
        return None

    def locked(self) -> AbstractContextManager[None]:
        return memory_lock(self.folders)


class ConfigFileItems(TextFileItems):
    name = "file"

    @property
    def root(self) -> Path:
        return self.folders.config

    def stamps(self) -> Mapping[str, str]:
        return {
            name: "" for name in ("AGENTS.md", self.folders.profile.name) if os.path.lexists(self.root / name)
        }

    def why_consent(self, name: str, old: bytes | None, new: bytes | None) -> str | None:
        return None if name == "AGENTS.md" else "A profile can load plugins, which run with your rights."


def _reachable(path: Path) -> Path:
    if path.is_symlink() and not path.exists():  # As on a disk that is not mounted. Nothing was deleted.
        raise OrkasError("damaged_state", f"{path} is a link to {os.readlink(path)}, which is not there.")
    return path


def _inside(root: Path, name: str) -> Path:
    if not name or name.startswith("/") or ".." in name.split("/"):
        raise OrkasError("bad_item", f"{name!r} is not a path inside {root}.")
    return root / name


def _files_in(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    with os.scandir(folder) as entries:
        for entry in [each for each in entries if each.name not in _LEFT_OUT]:
            if entry.is_dir(follow_symlinks=False):
                yield from _files_in(entry.path)
            elif entry.is_symlink() or entry.is_file():
                yield entry.path, entry.stat(follow_symlinks=False)


def _stamp_of(folder: str) -> str:
    with suppress(OSError):
        files = [(each.st_ctime_ns, each.st_ino, each.st_size, path) for path, each in _files_in(folder)]
        if files and time.time_ns() - max(files)[0] > SETTLED_NS:
            return hashlib.sha256(ascii(files).encode()).hexdigest()[:16]
    return ""


def _packed(path: str, status: os.stat_result) -> tuple[str, str]:
    if stat.S_ISLNK(status.st_mode):
        return _LINK, base64.b64encode(os.fsencode(os.readlink(path))).decode()
    kind = _PROGRAM if status.st_mode & stat.S_IXUSR else _FILE
    return kind, base64.b64encode(Path(path).read_bytes()).decode()


def _unpack(files: Mapping[str, tuple[str, str]], folder: Path) -> None:
    folder.mkdir()
    for name, (kind, encoded) in files.items():
        path, data = _new_path(folder, name), base64.b64decode(encoded)
        if kind == _LINK:
            path.symlink_to(os.fsdecode(data))
        else:
            with open(path, "xb") as file:
                file.write(data)
            path.chmod(0o755 if kind == _PROGRAM else 0o644)


def _new_path(folder: Path, name: str) -> Path:
    """Make the parents of a new file. None may be a link, which could lead out of the skill."""
    if (path := _inside(folder.resolve(), name)).resolve() != path:
        raise OrkasError("bad_item", f"Its file {name} lies behind a link.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _left_out_of(folder: Path) -> Iterator[Path]:
    for parent, subfolders, files in os.walk(folder):
        yield from (Path(parent, name) for name in _LEFT_OUT.intersection([*subfolders, *files]))
        subfolders[:] = set(subfolders) - _LEFT_OUT


def _copy(source: Path, target: Path) -> None:
    """Copy by hard links. A move would lose the source if the command were killed before the switch."""
    if source.is_dir() and not source.is_symlink():
        shutil.copytree(source, target, symlinks=True, copy_function=os.link)
    else:
        shutil.copy2(source, target, follow_symlinks=False)

"""Put the folder of shims on the PATH of the user's shell, and take it off again."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from orkas_host.base.atomic import write_atomically
from orkas_host.base.folders import Folders

_COMMENT = "# Added by `orkas setup`. `orkas uninstall` removes it."
_SHELLS = ("bash", "fish", "zsh", "sh")


def is_on_path(folders: Folders) -> bool:
    return os.path.realpath(folders.bin) in map(os.path.realpath, os.get_exec_path())


def path_advice(folders: Folders) -> list[str]:
    if is_on_path(folders):
        return []
    file = str(_start_up_file(shell := _users_shell())).replace(f"{Path.home()}/", "~/", 1)
    return [f"To have the commands in your own shell, add this to {file}:", f"  {_line(folders, shell)}"]


def file_to_change(folders: Folders) -> Path | None:
    """Return the start-up file that lacks the folder, unless the PATH has it in another way."""
    file = _start_up_file(_users_shell())
    return None if is_on_path(folders) or os.fsencode(folders.bin) in _read(file) else file


def add_to_path(folders: Folders, file: Path) -> None:
    """Only a file that was there gets a blank line first, which tells `remove_from_path` to keep it."""
    gap = b"\n" if file.exists() else b""
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("ab") as opened:
        opened.write(gap + _block(folders, _users_shell()))


def changed_files(folders: Folders) -> list[Path]:
    return [file for file, _ in _added_blocks(folders)]


def remove_from_path(folders: Folders) -> None:
    for file, block in _added_blocks(folders):
        before, _, after = file.read_bytes().partition(block)
        if not (before or after or file.is_symlink()):
            file.unlink()
            continue
        if before.endswith(b"\n\n") or not after:  # Otherwise two of the user's lines would run together.
            before = before.removesuffix(b"\n")
        write_atomically(file, before + after, keep_mode=True)


def _added_blocks(folders: Folders) -> Iterator[tuple[Path, bytes]]:
    for shell in _SHELLS:
        if (block := _block(folders, shell)) in _read(file := _start_up_file(shell)):
            yield file, block


def _read(file: Path) -> bytes:
    with suppress(OSError):
        return file.read_bytes()
    return b""


def _users_shell() -> str:
    return Path(os.environ.get("SHELL", "")).name


def _start_up_file(shell: str) -> Path:
    home = Path.home()
    return {
        "bash": home / ".bashrc",
        "fish": Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "fish/config.fish"),
        "zsh": Path(os.environ.get("ZDOTDIR") or home, ".zshrc"),
    }.get(shell, home / ".profile")


def _block(folders: Folders, shell: str) -> bytes:
    return os.fsencode(f"{_COMMENT}\n{_line(folders, shell)}\n")


def _line(folders: Folders, shell: str) -> str:
    """The shims go last, so that a program that is installed later wins."""
    folder = shlex.quote(str(folders.bin))
    return f"fish_add_path --append --path {folder}" if shell == "fish" else f'export PATH="$PATH":{folder}'

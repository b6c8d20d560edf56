"""Time installing a registry's tool beside uv and npm, with empty caches. It needs both registries."""

import shutil
import sys
import tempfile
from pathlib import Path

from run import medians, report

ROUNDS = 5
TARGET = 1.2
TOOLS = ("pypi:ruff", "pypi:httpie", "pypi:awscli", "npm:prettier", "npm:eslint", "npm:@angular/cli")
SETTINGS = (".npmrc", ".config/pip/pip.conf", ".config/uv/uv.toml")


def compare(source: str, scratch: Path) -> bool:
    def empty_home(name: str) -> Path:
        shutil.rmtree(home := scratch / name, ignore_errors=True)
        for file in (each for each in SETTINGS if (Path.home() / each).exists()):
            (home / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(Path.home() / file, home / file)
        return home

    registry, name = source.split(":")
    peers = {"npm": ["npm", "install", "--global", "--prefix", "tools"], "pypi": ["uv", "tool", "install"]}
    peer = peers[registry]
    commands = {"orkas": ["orkas", "pkg", "install", source, "--yes"], peer[0]: [*peer, name]}
    return report(source, medians(commands, empty_home, ROUNDS), TARGET)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        results = [compare(source, Path(folder)) for source in sys.argv[1:] or TOOLS]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()

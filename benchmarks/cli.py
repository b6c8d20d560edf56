"""Time installing and starting a Python command beside pipx, in one run. It needs a package index."""

import argparse
import json
import os
import shutil
import tempfile
from pathlib import Path

from run import medians, report, run

ROUNDS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repo", type=Path, help="a clone of simonw/files-to-prompt")
    parser.add_argument("--pipx", type=os.path.abspath, required=True)
    arguments = parser.parse_args()
    source = arguments.repo.resolve().as_uri()
    by_pipx = [arguments.pipx, "install", f"git+{source}", "--backend"]
    installs = {
        "orkas": ["orkas", "pkg", "install", source, "--yes"],
        "pipx with uv": [*by_pipx, "uv"],
        "pipx with pip": [*by_pipx, "pip"],
    }
    with tempfile.TemporaryDirectory() as folder:

        def empty_home(name: str) -> Path:
            shutil.rmtree(Path(folder, name), ignore_errors=True)
            return Path(folder, name)

        report("Install a command", medians(installs, empty_home, ROUNDS))
        shims = json.loads(run(["orkas", "pkg", "list", "--json"], Path(folder, "orkas")))["bin"]
        places = {"orkas": shims, "pipx": f"{folder}/pipx with pip/.local/bin"}
        starts = {name: [f"{place}/files-to-prompt", "--version"] for name, place in places.items()}
        report("Start it", medians(starts, lambda _: Path(folder)))


if __name__ == "__main__":
    main()

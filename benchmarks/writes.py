"""Time what the supervisor adds to work that changes many files, beside the same work unconfined."""

import argparse
import shutil
import tempfile
from pathlib import Path

from run import custom_skills, medians, run

WORK = {
    "Create and delete 5,000 files": "mkdir d; (cd d; seq 5000 | xargs touch); rm -r d",
    "Clone the repo, and delete the clone": "git clone -q --no-hardlinks repo clone; rm -rf clone",
    "Commit one file": "cd repo; date +%N >> a; git add a; git -c user.name=a -c user.email=a@b commit -qm a",
}


def timed(script: Path, text: str, commands: dict[str, list[str]], home: Path) -> dict[str, float]:
    script.write_text(f"#!/bin/sh\nset -e\n{text}\n")
    return medians(commands, lambda _: home, 7)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repo", type=Path, help="any git repo")
    repo = parser.parse_args().repo
    for backend in ("bubblewrap", "landlock"):
        with tempfile.TemporaryDirectory() as folder:
            home = Path(folder)
            shutil.copytree(repo, home / "work/repo", symlinks=True)
            run(["orkas", "config", "confinement.backend", backend], home)
            (script := custom_skills(home) / "work/it.sh").parent.mkdir(parents=True)
            script.with_name("SKILL.md").write_text("Changes files.\n")
            commands = {
                "confined": ["orkas", "skill", "run", "--workspace", "work", "work", "it.sh"],
                "bare": ["sh", "-c", f'cd work; sh "{script}"'],
            }
            start = timed(script, ":", commands, home)
            for name, text in WORK.items():
                seconds = timed(script, text, commands, home)
                times = (f"{way} {(seconds[way] - start[way]) * 1000:.0f} ms" for way in commands)
                print(f"{name}, under {backend}: {', '.join(times)}")


if __name__ == "__main__":
    main()

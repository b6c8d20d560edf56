"""Time `orkas project install` beside npm `skills`' restore of the same skills from its own lock file."""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

from run import medians, report, run

ADDRESS = "https://git.example.com/team/skills.git"
FILES = ("orkas.toml", "orkas-lock.json", "skills-lock.json")
INDEX_SETTINGS = (".config/pip/pip.conf", ".npmrc")


def new_home(home: Path, repo: Path) -> Path:
    """Both tools honour git's `insteadOf`, so both read the same local clone."""
    shutil.rmtree(home, ignore_errors=True)
    (home / "project").mkdir(parents=True)
    (home / ".gitconfig").write_text(f'[url "{repo.as_uri()}"]\n\tinsteadOf = {ADDRESS}\n')
    return home


def in_project(*argv: str) -> list[str]:
    return ["env", "-C", "project", *argv]


def set_up(home: Path, repo: Path, peer: str, skills: list[str]) -> Path:
    """Write both tools' files. Pinning the dependencies needs the user's indexes."""
    new_home(home, repo)
    for name in (name for name in INDEX_SETTINGS if (Path.home() / name).exists()):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path.home() / name, home / name)
    picked = [word for name in skills for word in ("--skill", name)]
    run(in_project("orkas", "project", "add", ADDRESS, "--yes", *picked), home)
    run(in_project(peer, "add", ADDRESS, "--yes", "--agent", "codex", *picked), home)
    return home / "project"


def compare(scratch: Path, repo: Path, peer: str, skills: list[str]) -> bool:
    files = set_up(scratch / "author", repo, peer, skills)
    commands = {
        "orkas": in_project("orkas", "project", "install", "--frozen", "--yes"),
        "skills": in_project(peer, "experimental_install"),
    }

    def clone(name: str) -> Path:
        home = new_home(scratch / name, repo)
        for file in FILES:
            shutil.copy(files / file, home / "project")
        return home

    first = medians(commands, clone)
    restored = len([*(scratch / "skills/project/.agents/skills").glob("*/SKILL.md")])
    listed = run(in_project("orkas", "skill", "list", "--json"), scratch / "orkas").count('"tier": "project"')
    assert listed == restored > 0, (listed, restored)
    repeated = medians(commands, lambda name: scratch / name)
    results = report(f"First install of {listed}", first, 0.5), report("Repeated", repeated, 0.3)
    return all(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repo", type=Path, help="a clone of anthropics/skills")
    parser.add_argument("--peer", type=os.path.abspath, required=True, help="the `skills` command")
    arguments = parser.parse_args()
    repo = arguments.repo.resolve()
    names = sorted(file.parent.name for file in repo.glob("skills/*/SKILL.md"))
    with tempfile.TemporaryDirectory() as folder:
        results = [compare(Path(folder), repo, arguments.peer, skills) for skills in (names, ["pdf"])]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()

"""How a package is shown."""

import shutil
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from orkas_host.base.terminal import Report, table
from orkas_host.base.text import count
from orkas_host.packages.registry import Omission, Package
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import HostedTier
from orkas_skills.tiers import Stock

MAX_NAMED = 12


def summary(package: Package) -> dict[str, object]:
    record = package.record
    return {
        "name": package.name,
        "source": record.source,
        "commit": record.commit,
        "kind": "skills",
        "enabled": record.enabled,
        "path": package.tree,
        "skills": skill_names(package),
        "commands": [],
    }


def skill_names(package: Package) -> list[str]:
    return sorted(skill.name for skill in package.record.skills if skill.name)


def details(package: Package, headline: Sequence[str]) -> Report:
    record = package.record
    skills = SkillSet(Stock[HostedTier]().take([package.shelf]), frozenset(), "user")
    ids = [skill.qualified_id.removeprefix(f"{package.name}:") for skill in skills.everything]
    lines = [
        *headline,
        *_wrapped(ids),
        *_omissions("Left out", record.left_out),
        *_omissions("Not fetched", record.not_fetched),
        *(f"Cannot load {each.path.relative_to(package.tree)}: {each.reason}" for each in skills.problems),
    ]
    fields = {
        **summary(package),
        "ref": record.ref,
        "subfolder": record.subfolder,
        "left_out": [asdict(omission) for omission in record.left_out],
        "not_fetched": [asdict(omission) for omission in record.not_fetched],
        "problems": [asdict(problem) for problem in skills.problems],
    }
    return Report(fields, lines)


def outcome(package: Package, before: Package | None) -> str:
    at = f" at {package.record.commit[:8]}" if package.record.commit else ""
    skills = count(len(skill_names(package)), "skill")
    if before is None:
        return f"Installed {package.name}{at}, with {skills}:"
    added = len(package.record.skills) - len(before.record.skills)
    done = (
        f"Added {count(added, 'skill')} to {package.name}"
        if added
        else f"{package.name} is already installed"
    )
    return f"{done}{at}. It {'has' if package.record.enabled else 'is disabled, and has'} {skills}:"


def facts(package: Package) -> list[str]:
    record = package.record
    rows = {
        "Package": package.name if record.enabled else f"{package.name} (disabled)",
        "Source": record.source,
        "Subfolder": record.subfolder,
        "Ref": record.ref,
        "Commit": record.commit,
        "Path": str(package.tree),
        "Skills": str(len(skill_names(package))),
    }
    return [f"{label + ':':<11}{value}" for label, value in rows.items() if value]


def overview(packages: Sequence[Package]) -> list[str]:
    rows = [
        (
            package.name,
            count(len(skill_names(package)), "skill") if package.record.enabled else "disabled",
            (package.record.commit or "folder")[:8],
            package.record.source,
        )
        for package in packages
    ]
    return table(rows, cut=False) or ["No packages yet. Add one: orkas pkg install owner/repo"]


def _wrapped(ids: Sequence[str]) -> list[str]:
    width = min(shutil.get_terminal_size().columns, 100) - 2
    lines = textwrap.wrap(", ".join(ids), max(width, 20), break_on_hyphens=False, break_long_words=False)
    return [f"  {line}" for line in lines]


def _omissions(title: str, omissions: Sequence[Omission]) -> Iterator[str]:
    paths: dict[str, list[str]] = defaultdict(list)
    for omission in omissions:
        paths[omission.reason].append(omission.path or ".")
    for reason, group in paths.items():
        more = f", and {len(group) - MAX_NAMED:,} more (see --json)" if len(group) > MAX_NAMED else ""
        yield f"{title} ({reason}): {', '.join(group[:MAX_NAMED])}{more}"

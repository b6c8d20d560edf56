"""`orkas skill new`, `adopt` and `check`."""

from dataclasses import asdict

import click

from orkas_host.base.terminal import Report, prints_report
from orkas_host.base.text import pluralize
from orkas_host.cli.shared import options
from orkas_host.cli.skill.command import open_library
from orkas_host.packages import custom_skills
from orkas_skills.check import violations

PLACEHOLDER_DESCRIPTION = "Say what this skill does, and when to use it."


@click.command()
@click.argument("name")
@click.option("--description", default=PLACEHOLDER_DESCRIPTION, help="What it does, and when to use it.")
@prints_report
def new(name: str, description: str) -> Report:
    """Create a custom skill.

    \b
    Example: orkas skill new release-notes --description "Drafts release notes"
    """
    created = custom_skills.create(open_library(), name, description)
    return _report(created, f"Created {created.folder.name}. Edit {created.folder / 'SKILL.md'}")


@click.command()
@options.skill
@click.option("--force", is_flag=True, help="Copy it even if it needs other files of its package.")
@prints_report
def adopt(name: str, force: bool) -> Report:
    """Copy a skill into your custom skills, where agents see it and you can edit it.

    \b
    Example: orkas skill adopt pdf
    """
    created = custom_skills.adopt(open_library(), name, force=force)
    return _report(created, f"Copied it to {created.folder}")


@click.command()
@click.argument("target", default=".")
@prints_report
def check(target: str) -> Report:
    """Check skills strictly against the Agent Skills specification.

    TARGET is a skill's folder, a folder of skills, or an installed skill's name.

    \b
    Example: orkas skill check release-notes
    """
    manifests = custom_skills.manifests_in(open_library(), target)
    results = {file: violations(file, folder) for file, folder in manifests.items()}
    lines = [f"{file}: {violation}" for file, found in results.items() for violation in found]
    failed = sum(map(bool, results.values()))
    verdict = f"Checked {pluralize(len(results), 'skill')}: {f'{failed} invalid' if failed else 'valid'}."
    fields = {
        "valid": not failed,
        "skills": [{"path": file, "violations": found} for file, found in results.items()],
        **({"error": {"code": "invalid_skill", "message": "\n".join(lines)}} if failed else {}),
    }
    return Report(fields, [*lines, verdict], status=1 if failed else 0)


def _report(created: custom_skills.CreatedSkill, headline: str) -> Report:
    notes = {
        "Not copied, since they lead out of the skill or nowhere": created.skipped,
        "It refers to these, which are outside the copy": created.outside,
        "Until you disable it or delete that folder, it shadows": created.shadows,
    }
    lines = [f"{note}: {', '.join(names)}" for note, names in notes.items() if names]
    fields = asdict(created)
    return Report({"name": created.folder.name, "path": fields.pop("folder"), **fields}, [headline, *lines])

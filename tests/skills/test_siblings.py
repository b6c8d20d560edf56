"""A picked skill calls on others of its package that were not picked."""

import pytest

from support.machine import call, search
from support.repos import skill

pytestmark = pytest.mark.anyio

KIT = {
    "skills/plan/SKILL.md": skill("plan", body="Use powers:code-review, then `ship`. It may be idle."),
    "skills/review/SKILL.md": skill("code-review", body="Run {baseDir}/go.sh, then the lint skill."),
    "skills/review/go.sh": 'echo "in $(basename "$CLAUDE_SKILL_DIR")"',
    "skills/lint/SKILL.md": skill("lint", body="Lint it."),
    "skills/ship/SKILL.md": skill("ship", extra="disable-model-invocation: true\n"),
    "skills/idle/SKILL.md": skill("idle"),
}


@pytest.fixture
def tree(machine):
    return machine.install("kit", KIT, "--skill", "plan")["path"]


async def test_a_sibling_that_is_called_on_is_read_and_run_but_not_listed(machine, tree):
    async with machine.bridge() as agent:
        for name in ("code-review", "powers:code-review", "kit:code-review", "review"):
            text = await call(agent, "read_skill", skill=name)
            assert ("was not picked from kit" in text, f"Run {tree}/skills/review/go.sh" in text) == (
                True,
                True,
            )
        by_path = await call(agent, "read_skill", skill="plan", path="../review/SKILL.md")
        assert f"Run {tree}/skills/review/go.sh" in by_path
        assert "in review" in await call(agent, "run_skill", skill="code-review", script="go.sh")
        assert "Exit status 0" in await call(agent, "run_skill", skill="plan", script="../review/go.sh")
        assert "Lint it." in await call(agent, "read_skill", skill="lint")
        assert ("code-review" in agent.instructions, await search(agent, "lint")) == (False, [])


async def test_any_other_sibling_is_refused_with_the_reason(machine, tree):
    async with machine.embedded() as agent:
        assert "`--skill idle`" in await call(agent, "read_skill", skill="idle", fails=True)
        assert "only the user" in await call(agent, "read_skill", skill="ship", fails=True)
        machine.orkas("agent", "limit", "tester", "--skill", "plan")
        assert "allow-list" in await call(agent, "read_skill", skill="lint", fails=True)
        machine.orkas("agent", "unlimit", "tester")
        machine.orkas("skill", "disable", "plan")
        assert "There is no skill" in await call(agent, "read_skill", skill="lint", fails=True)


def test_a_sibling_is_not_linked(machine, tree):
    assert "was not picked" in machine.error("skill", "link", "lint", "--agent", "claude")["message"]

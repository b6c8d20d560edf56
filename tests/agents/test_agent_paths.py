"""Each agent's private files are hidden, in their usual place and wherever a variable has moved them."""

import pytest

from orkas_host.safety.sandbox.protected import ProtectedPaths

USUAL = """
    .claude .claude.json .codex .cursor .gemini .config/Claude .config/Code .config/Cursor
    .config/github-copilot .config/opencode .local/share/opencode
"""


@pytest.mark.parametrize(
    ("variable", "inside"),
    [
        ("CLAUDE_CONFIG_DIR", ".claude.json"),
        ("CODEX_HOME", "auth.json"),
        ("GEMINI_CLI_HOME", ".gemini/oauth_creds.json"),
        ("XDG_CONFIG_HOME", "opencode/opencode.json"),
        ("XDG_DATA_HOME", "opencode/auth.json"),
    ],
)
def test_a_moved_folder_is_hidden_and_so_is_the_usual_one(machine, variable, inside):
    protected = ProtectedPaths(machine.folders, machine.env | {variable: f"{machine.root}/moved"})
    assert protected.why_hidden(f"{machine.root}/moved/{inside}")
    assert [name for name in USUAL.split() if not protected.why_hidden(f"{machine.home}/{name}")] == []
    assert not protected.why_hidden(f"{machine.home}/.claude/worktrees/project")

"""The client scenarios of @modelcontextprotocol/conformance."""

import re
import shlex
import sys

import pytest

from support.connectors import peer
from support.machine import REPO, program

OF_OAUTH = """
    2025-03-26-oauth-endpoint-fallback 2025-03-26-oauth-metadata-backcompat basic-cimd
    client-credentials-basic client-credentials-jwt metadata-default metadata-var1 metadata-var2
    metadata-var3 offline-access-not-supported offline-access-scope pre-registration resource-mismatch
    scope-from-scopes-supported scope-from-www-authenticate scope-omitted-when-undefined scope-retry-limit
    scope-step-up token-endpoint-auth-basic token-endpoint-auth-none token-endpoint-auth-post
"""
PASSED = ["initialize", "tools_call", "sse-retry", *(f"auth/{name}" for name in OF_OAUTH.split())]
FAILED = ["elicitation-sep1034-client-defaults", "auth/cross-app-access-complete-flow"]


@pytest.fixture
def suite(machine):
    node = own if (own := REPO / ".venv/node/bin/node").exists() else program("node")
    if int(machine.run(node, "-p", "parseInt(process.versions.node)").stdout) < 22:
        pytest.skip("the suite needs Node 22")
    return [node, peer("conformance")]


@pytest.mark.parametrize("scenario", [*PASSED, *FAILED])
def test_scenario(machine, suite, browser, scenario):
    client = shlex.join([sys.executable, str(REPO / "tests/support/conformance_client.py")])
    command = [*suite, "client", "--command", client, "--scenario", scenario, "--timeout", 90_000]
    machine.run(*command, status=int(scenario in FAILED))


def test_the_docs_give_the_score_over_all_scenarios(machine, suite):
    listed = re.findall(r"^\s+- (\S+)", machine.run(*suite, "list", "--client").stdout, re.MULTILINE)
    assert sorted(listed) == sorted([*PASSED, *FAILED])
    assert f"{len(PASSED)} of the {len(listed)}" in (REPO / "docs/connectors.md").read_text()

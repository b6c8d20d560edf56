"""The client scenarios of @modelcontextprotocol/conformance."""

import json
import re
import shlex
import sys

import pytest

from support.connectors import peer
from support.machine import REPO, missing, program

OAUTH_SCENARIOS = """
    2025-03-26-oauth-endpoint-fallback 2025-03-26-oauth-metadata-backcompat basic-cimd
    client-credentials-basic client-credentials-jwt metadata-default metadata-var1 metadata-var2
    metadata-var3 offline-access-not-supported offline-access-scope pre-registration resource-mismatch
    scope-from-scopes-supported scope-from-www-authenticate scope-omitted-when-undefined scope-retry-limit
    scope-step-up token-endpoint-auth-basic token-endpoint-auth-none token-endpoint-auth-post
"""
PASSED = ["initialize", "tools_call", "sse-retry", "elicitation-sep1034-client-defaults"]
PASSED += [f"auth/{name}" for name in OAUTH_SCENARIOS.split()]
FAILED = {
    "auth/cross-app-access-complete-flow": (
        {"complete-flow-token-exchange", "complete-flow-jwt-bearer"},
        "only supports jwt-bearer grant, got authorization_code",
    ),
}
"""The host lacks these features. Each entry gives the checks that fail, and the reason that is printed."""


@pytest.fixture
def suite(machine):
    node = own if (own := REPO / ".venv/node/bin/node").exists() else program("node")
    if int(machine.run(node, "-p", "parseInt(process.versions.node)").stdout) < 22:
        missing("Node 22")
    return [node, peer("conformance")]


def run_scenario(machine, suite, scenario, *options, status=0):
    client = shlex.join([sys.executable, str(REPO / "tests/support/conformance_client.py")])
    command = [*suite, "client", "--command", client, "--scenario", scenario, "--timeout", 90_000]
    machine.run(*command, *options, status=status)


@pytest.mark.parametrize("scenario", PASSED)
def test_scenario(machine, suite, browser, scenario):
    run_scenario(machine, suite, scenario)


@pytest.mark.slow
@pytest.mark.parametrize("scenario", FAILED)
def test_a_scenario_fails_only_for_the_feature_that_is_missing(machine, suite, browser, scenario):
    run_scenario(machine, suite, scenario, "--output-dir", results := machine.root / "results", status=1)
    [report] = results.rglob("checks.json")
    failed = {check["id"] for check in json.loads(report.read_text()) if check["status"] == "FAILURE"}
    expected, reason = FAILED[scenario]
    assert failed == expected
    assert reason in report.with_name("stdout.txt").read_text()


def test_the_docs_give_the_score_over_all_scenarios(machine, suite):
    listed = re.findall(r"^\s+- (\S+)", machine.run(*suite, "list", "--client").stdout, re.MULTILINE)
    assert sorted(listed) == sorted([*PASSED, *FAILED])
    assert f"{len(PASSED)} of the {len(listed)}" in (REPO / "docs/connectors.md").read_text()

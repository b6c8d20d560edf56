import pytest

from orkas_host.base import masking
from orkas_host.memory.screening import screening_problem
from support.machine import REPO

LINES = (REPO / "fixtures/screened-texts.tsv").read_text().splitlines()[1:]


@pytest.mark.cheap
@pytest.mark.parametrize("line", LINES, ids=range(len(LINES)))
def test_the_screens_verdict(line):
    verdict, written = line.split("\t")
    fault = screening_problem(written.encode("latin-1", "backslashreplace").decode("unicode_escape"))
    assert verdict in (fault or "clean"), written


def test_a_secret_of_the_vaults_is_refused_and_not_quoted():
    masking.register_secrets(["correct-horse-battery"])
    assert (
        screening_problem("It is correct-horse-battery")
        == "it holds what looks like a password, key or token"
    )

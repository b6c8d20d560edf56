"""What people paste into the console's form for a connector."""

import pytest

from orkas_host.base.errors import OrkasError
from orkas_host.connectors.shell_input import split_command, split_variables

pytestmark = pytest.mark.cheap


@pytest.mark.parametrize(
    ("text", "variables", "words"),
    [
        ('MODE="fast lane" serve a=b', ["MODE=fast lane"], ("serve", "a=b")),
        ("export A=1\nsh -c 'a\\\nb'", ["A=1"], ("sh", "-c", "a\\\nb")),
        ("export A=1 B=2; serve", ["A=1", "B=2"], ("serve",)),
        ("export A=1 && serve \\\n  --fast # my notes", ["A=1"], ("serve", "--fast")),
        (
            "serve $TOKEN \"$DIR/b\" '$CC' ${D:-a;b}",
            [],
            ("serve", "${TOKEN}", "${DIR}/b", "$CC", "${D:-a;b}"),
        ),
        (
            "sh -c 'a | b' https://a.example/?a=1&b=2#c",
            [],
            ("sh", "-c", "a | b", "https://a.example/?a=1&b=2#c"),
        ),
    ],
)
def test_a_command_is_split_as_by_a_shell(text, variables, words):
    assert split_command(text) == (variables, words)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cd app && serve", "sh -c"),
        ("serve $(cat a)", "sh -c"),
        ('serve "`cat a`"', "sh -c"),
        ("serve | tee", "sh -c"),
        ("serve 2>log", "sh -c"),
        ("serve 'a", "quotation"),
    ],
)
def test_what_needs_a_shell_says_so(text, cause):
    with pytest.raises(OrkasError, match=cause):
        split_command(text)


@pytest.mark.parametrize(
    ("text", "variables"),
    [
        ('export A="x y";\r\n\r\n# Why\r\nB=2 # two', ["A=x y", "B=2"]),
        ("A = 1\nB=two words\nC=1 D=2\nPASSED_ON", ["A=1", "B=two words", "C=1", "D=2", "PASSED_ON"]),
        ('HEADERS={"a": "b c"}', ['HEADERS={"a": "b c"}']),
        ("# It's mine\nA='{\n  1\n}'\nB='$ECRET $(a)'", ["A={\n  1\n}", "B=$ECRET $(a)"]),
        ("KEY=a#b=c", ["KEY=a#b=c"]),
    ],
)
def test_variables_are_read_as_in_a_shell_or_an_env_file(text, variables):
    assert split_variables(text) == variables

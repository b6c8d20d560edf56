"""Find the commands that send data to another machine, or run code that they download."""

import re
from collections.abc import Callable, Iterator

from orkas_host.safety.shell_risk.calls import Arguments, ProgramCall
from orkas_host.safety.shell_risk.risks import Risk

_CURL_VALUED_OPTIONS = (
    "-A -C -D -E -F -H -K -T -U -X -b -c -d -e -m -o -r -u -w -x -y -z --header --output --request"
)
_CURL_SENDS = re.compile(r"-[FKTd]|--(expand-)?(data.*|form.*|json|upl.*|config|variable)")
_WGET_SENDS = "--body-data --body-file --post-data --post-file"
_REMOTE = re.compile(r"[^/]*:|\$\{?\w+\}?$")
_CODE_SOURCE = re.compile(
    r"base32|base64|curl|fetch|gh|gunzip|https?|nc|ncat|openssl|rev|ssh|wget|xh|xxd|zcat"
)
_INTERPRETER = re.compile(r"(bun|deno|lua|node|nodejs|osascript|perl|php|pwsh|python|rscript|ruby)[\d.]*")
_CODE_OPTIONS = "-E -c -e -m -p -r --eval"


def risks(call: ProgramCall) -> Iterator[Risk]:
    sends = _SENDS.get(call.name)
    if sends and call.args not in (["--help"], ["--version"], ["-V"]) and sends(call):
        yield Risk("exfiltration", f"can send data to another machine with {call.name}")


def downloaded_code_risks(calls: list[ProgramCall]) -> Iterator[Risk]:
    if any(_CODE_SOURCE.fullmatch(call.name) for call in calls) and any(map(_runs_its_input, calls)):
        yield Risk("unknown", "runs code that it downloads or decodes")


def _runs_its_input(call: ProgramCall) -> bool:
    if not _INTERPRETER.fullmatch(call.name) or call.wants_help or call.args == ["-v"]:
        return False
    words = [word.part("/dev/stdin") if word.text == "-" else word for word in call.words]
    arguments = ProgramCall(words).parse(f"{_CODE_OPTIONS} -W -X", in_order=True)
    code = arguments.values(_CODE_OPTIONS) or [word for word in arguments.operands if word.text != "run"]
    if code and not code[0].text.startswith("/dev/"):
        return code[0].has_substitution
    return call.stdin is None or call.stdin.has_substitution


def _curl_sends(call: ProgramCall) -> bool:
    arguments = call.parse(_CURL_VALUED_OPTIONS)
    headers = arguments.values("-A -H -b -e --header")
    return (
        any(_CURL_SENDS.fullmatch(flag) for flag, _ in arguments.options)
        or any(word.text.startswith("@") or word.has_substitution for word in headers)
        or _is_more_than_a_get(arguments, "-X --request")
    )


def _wget_sends(call: ProgramCall) -> bool:
    arguments = call.parse("-O -P -o --method")
    return arguments.has(_WGET_SENDS) or _is_more_than_a_get(arguments, "--method")


def _api_call_sends(call: ProgramCall) -> bool:
    arguments = call.parse("-F -H -X -f -q --jq --method")
    has_body = arguments.has("-F -f --field --input --raw-field") and not arguments.values("-X --method")
    return call.args[:1] == ["api"] and (has_body or _is_more_than_a_get(arguments, "-X --method"))


def _is_more_than_a_get(arguments: Arguments, flags: str) -> bool:
    methods = {word.text.upper() for word in arguments.values(flags)}
    return bool(methods - {"GET", "HEAD", "OPTIONS"}) or _has_substitution(arguments)


def _has_substitution(arguments: Arguments) -> bool:
    return any(word.has_substitution for word in arguments.operands)


def _copy_sends(call: ProgramCall) -> bool:
    """Return whether it uploads. An option's value can come last, so any later operand may be the target."""
    valued = "-F -J -P -i -o" if call.name == "scp" else "-e --exclude --include --rsh"
    return any(_REMOTE.match(word.text) for word in call.parse(valued).operands[1:])


_SENDS: dict[str, Callable[[ProgramCall], bool]] = {
    **dict.fromkeys(["dig", "host", "nslookup", "ping"], lambda call: _has_substitution(call.parse())),
    **dict.fromkeys(["gh", "glab"], _api_call_sends),
    **dict.fromkeys(["http", "https", "xh"], lambda call: True),
    **dict.fromkeys(["nc", "ncat", "netcat"], lambda call: not call.parse("-c -e").has("-z")),
    **dict.fromkeys(["rsync", "scp"], _copy_sends),
    "curl": _curl_sends,
    "ssh": lambda call: True,
    "wget": _wget_sends,
}

"""Put secrets into a request in the place of their stand-ins, and take them out of its response."""

import base64
import html
import re
from collections.abc import Sequence
from contextlib import suppress
from json import dumps
from urllib.parse import quote

from orkas_host.base.masking import MIN_LENGTH
from orkas_host.safety.network.secrets import GivenSecret

Headers = list[tuple[bytes, bytes]]

_CREDENTIAL_FIELD = rb"(?i:[\w.-]{0,40}(?:key|token|secret|password|auth)[\w.-]{0,20})"


class Substitution:
    """One secret's part in one request."""

    def __init__(self, secret: GivenSecret) -> None:
        self._stand_in, self._value = secret.stand_in.encode(), secret.value.encode()
        self._in_url = quote(secret.value, safe=":").encode()
        self._in_json = dumps(secret.value)[1:-1].encode()
        forms = _spellings(secret.value) if len(self._value) >= MIN_LENGTH else ()
        self.reverse = dict.fromkeys(forms, self._stand_in)
        """This maps each form in which the value was sent to what the child had written."""

    def in_target(self, target: bytes) -> bytes:
        return target.replace(self._stand_in, self._in_url)

    def in_headers(self, headers: Headers) -> Headers:
        return [(name, self._in_basic(text).replace(self._stand_in, self._value)) for name, text in headers]

    def in_body(self, body: bytes) -> bytes:
        """Fill in only a whole field that is named like a credential. A host may publish any other text."""
        ahead = b"(?=%b)" % self._stand_in
        as_json = re.compile(rb'(?<!\\)("%b"\s*:\s*")%b[\w-]+(?=")' % (_CREDENTIAL_FIELD, ahead))
        as_form = re.compile(rb"((?:^|&)%b=)%b[\w-]+(?=&|$)" % (_CREDENTIAL_FIELD, ahead))
        if body.lstrip().startswith(b"{"):
            return as_json.sub(lambda found: found[0].replace(self._stand_in, self._in_json), body)
        return as_form.sub(lambda found: found[0].replace(self._stand_in, self._in_url), body)

    def _in_basic(self, header: bytes) -> bytes:
        scheme, _, token = header.partition(b" ")
        with suppress(ValueError):
            if scheme.lower() == b"basic" and self._stand_in in (login := base64.b64decode(token)):
                real = base64.b64encode(login.replace(self._stand_in, self._value))
                self.reverse[real] = token
                return scheme + b" " + real
        return header


def _spellings(value: str) -> list[bytes]:
    """Return a value as a server may repeat it: in JSON, in a URL, or in a URL inside another."""
    in_url = [quote(value, safe) for safe in ("", ":", "/", ":/")]
    in_url += [quote(each, safe) for each in in_url for safe in ("", ":", "/")]
    in_url += [re.sub("%[0-9A-F]{2}", lambda code: code[0].lower(), each) for each in in_url]
    in_json = dumps(value)[1:-1]
    forms = {value, in_json, in_json.replace("/", r"\/"), html.escape(value), *in_url}
    return [each.encode() for each in sorted(forms, key=len, reverse=True)]


class Scrubber:
    """Turns secrets back into their stand-ins, since some hosts echo a request."""

    def __init__(self, substitutions: Sequence[Substitution]) -> None:
        self._reverse = {real: given for each in substitutions for real, given in each.reverse.items()}
        self.keeps_length = all(len(real) == len(given) for real, given in self._reverse.items())
        self._held = b""

    def scrub(self, data: bytes) -> bytes:
        for real, given in self._reverse.items():
            data = data.replace(real, given)
        return data

    def feed(self, piece: bytes) -> bytes:
        """Scrub a piece of a body. An end that could be the start of a secret waits for the next piece."""
        data = self.scrub(self._held + piece)
        cut = min((_start_of_partial(data, real) for real in self._reverse), default=len(data))
        self._held = data[cut:]
        return data[:cut]

    def flush(self) -> bytes:
        return self._held


def _start_of_partial(data: bytes, secret: bytes) -> int:
    start = max(len(data) - len(secret), -1)
    while (start := data.find(secret[:1], start + 1)) >= 0:
        if secret.startswith(data[start:]):
            return start
    return len(data)

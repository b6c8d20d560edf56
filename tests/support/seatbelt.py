"""Reads a Seatbelt profile as macOS does: of the rules that match, the last decides."""

import re

from orkas_host.base.paths import is_within


class Profile:
    def __init__(self, options):
        _, _, self.text, *parameters, _ = options.before_command
        self.size = sum(map(len, options.before_command))
        self.variables = options.variables
        self._parameters = dict(each.removeprefix("-D").split("=", 1) for each in parameters)
        self._rules = [rule for rule in _parse(self.text) if rule[0] in ("allow", "deny")]

    def allows(self, operation, subject=""):
        verdicts = []
        for verdict, *parts in self._rules:
            names = [each for each in parts if isinstance(each, str)]
            filters = [each for each in parts if isinstance(each, list)]
            applies = any(
                name in ("default", operation) or (name.endswith("*") and operation.startswith(name[:-1]))
                for name in names
            )
            if applies and (not filters or any(self._matches(each, subject) for each in filters)):
                verdicts.append(verdict)
        return verdicts[-1] == "allow"

    def _matches(self, form, subject):
        kind, *values = form
        if kind == "require-all":
            return all(self._matches(each, subject) for each in values)
        if kind == "require-any":
            return any(self._matches(each, subject) for each in values)
        if values[0] == "unix-socket":
            return self._matches(values[1], subject)
        value = self._parameters[values[-1][1]] if isinstance(values[-1], list) else values[-1]
        if kind.endswith("regex"):
            return bool(re.search(value, subject))
        if kind.endswith("prefix"):
            return subject.startswith(value)
        return is_within(subject, value) if kind == "subpath" else subject == value


def _parse(text):
    stack = [[]]
    for token in re.findall(r';.*|#?"[^"]*"|[()]|[^\s()]+', text):
        if token == "(":
            stack.append([])
        elif token == ")":
            form = stack.pop()
            stack[-1].append(form)
        elif not token.startswith(";"):
            stack[-1].append(token.removeprefix("#").strip('"'))
    [forms] = stack
    return forms

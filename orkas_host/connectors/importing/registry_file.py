"""Turn an MCP Registry's `server.json` into entries as an agent's config would have them."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from orkas_host.base.untyped_json import dict_at
from orkas_host.connectors.placeholders import INPUT
from orkas_host.safety.secret_detection import takes_a_secret

_RUNNERS = {
    "npm": ("npx", "-y"),
    "pypi": ("uvx",),
    "nuget": ("dnx", "--yes"),
    "oci": ("docker", "run", "-i", "--rm"),
}
_SEPARATORS = {"npm": "@", "pypi": "@", "nuget": "@", "oci": ":"}
_VARIABLE = re.compile(r"(?<!\$)\{(\w[\w-]*)\}")


class RegistryFile:
    """The file offers ways to run one server. `inputs` collects the values that the user must give."""

    def __init__(self, document: Mapping[str, Any]) -> None:
        self._document = _in_camel_case(dict_at(document, "server") or document)
        self.inputs: dict[str, dict[str, Any]] = {}

    @property
    def is_valid(self) -> bool:
        lists = (self._document.get(key) for key in ("packages", "remotes"))
        return isinstance(self._document.get("name"), str) and any(isinstance(each, list) for each in lists)

    @property
    def name(self) -> str:
        """Return the last part of a name such as `io.github.acme/notes`, or else the owner's."""
        owner, _, name = str(self._document["name"]).rpartition("/")
        return owner.rpartition(".")[2] if owner and name in ("mcp", "mcp-server", "server") else name

    def ways(self) -> Iterator[tuple[str, dict[str, Any] | str]]:
        """Yield each way's kind, with its entry or else the reason why it cannot be used."""
        for remote in _objects(self._document, "remotes"):
            headers = self._values(_objects(remote, "headers"))
            url = self._filled(str(remote.get("url", "")), remote)
            yield (
                "remote",
                {"type": remote.get("type") or remote.get("transportType"), "url": url, "headers": headers},
            )
        for package in _objects(self._document, "packages"):
            kind = str(package.get("registryType") or package.get("registryName")).replace("docker", "oci")
            if kind not in _RUNNERS:
                yield (
                    kind,
                    f"Its package is of the type {kind}, and the types that run are {', '.join(_RUNNERS)}.",
                )
            elif dict_at(package, "transport").get("type", "stdio") != "stdio":
                yield (
                    kind,
                    "Its package serves HTTP. Start that yourself, and add it with `orkas mcp add --url`.",
                )
            elif not (package.get("identifier") or package.get("name")):
                yield kind, "Its package has no identifier."
            else:
                yield kind, self._local(kind, package)

    def _local(self, kind: str, package: Mapping[str, Any]) -> dict[str, Any]:
        env = self._values(_objects(package, "environmentVariables"))
        name = re.sub(r":\$\{\w+\}$", "", str(package.get("identifier") or package.get("name")))
        version, runner = str(package.get("version") or ""), _RUNNERS[kind]
        has_tag = kind == "oci" and re.search("[:@]", name.rpartition("/")[2])
        target = (
            f"{name}{_SEPARATORS[kind]}{version}"
            if re.fullmatch(r"v?\d[\w.+-]*", version) and not has_tag
            else name
        )
        given = (
            words
            for words in self._words(package, "runtimeArguments")
            if words[1:] or words[0] not in (*runner, name)
        )
        options = [word for words in given for word in words]
        if "--from" in options:  # The target is then a program in that package.
            options, target = [target if word == name else word for word in options], name
        if kind == "oci":
            options = _with_variables_by_name(options, env)
        options, target = _with_registry(kind, str(package.get("registryBaseUrl") or ""), options, target)
        arguments = [word for words in self._words(package, "packageArguments") for word in words]
        return {"command": runner[0], "args": [*runner[1:], *options, target, *arguments], "env": env}

    def _words(self, package: Mapping[str, Any], key: str) -> Iterator[list[str]]:
        """Yield each argument's words. A named one that describes no value is a switch."""
        for argument in _objects(package, key):
            name = str(argument.get("name") or "") if argument.get("type") == "named" else ""
            is_bare = not argument.keys() & {"value", "default", "valueHint", "format", "choices", "isSecret"}
            if name and (is_bare or argument.get("format") == "boolean"):
                value = argument.get("value", argument.get("default", argument.get("isRequired")))
                yield from [[name]] if str(value).lower() == "true" else ()
            elif value := self._value(argument, argument.get("valueHint") or name or "argument"):
                yield [name, value] if name else [value]

    def _values(self, variables: list[dict[str, Any]]) -> dict[str, str]:
        """An optional variable or header is left out until the user has stored a value for it."""
        named = {str(each.get("name") or ""): each for each in variables}
        return {name: self._value(each, name) or self._input(name, each, "") for name, each in named.items()}

    def _value(self, fields: Mapping[str, Any], name: str) -> str | None:
        if (value := fields.get("value", fields.get("default"))) is not None:
            return self._filled(value if isinstance(value, str) else json.dumps(value), fields)
        return self._input(name, fields, None) if fields.get("isRequired") else None

    def _filled(self, text: str, fields: Mapping[str, Any]) -> str:
        def placeholder(match: re.Match[str]) -> str:
            variable = _in_camel_case(dict_at(fields, "variables", match[1])) or {
                "isSecret": fields.get("isSecret")
            }
            default = variable.get("value", variable.get("default"))
            return self._input(match[1], variable, None if default is None else str(default))

        return _VARIABLE.sub(placeholder, text)

    def _input(self, name: str, fields: Mapping[str, Any], default: str | None) -> str:
        key = re.sub(r"\W+", "_", name).strip("_")
        is_secret = bool(fields.get("isSecret")) or takes_a_secret(key)
        self.inputs[key] = {"description": fields.get("description") or key, "password": is_secret}
        prefix = "" if key.isupper() else INPUT  # One that is named like a variable may come from that too.
        return f"${{{prefix}{key}{'' if default is None else f':-{default}'}}}"


def _with_registry(kind: str, url: str, options: list[str], target: str) -> tuple[list[str], str]:
    """Name a registry other than the public one, which might have a stranger's package of that name."""
    from orkas_host.safety.network.download_hosts import registry_hosts

    host = url.partition("//")[2].partition("/")[0]
    if not host or any(f"*.{host}".endswith(each[1:]) for each in registry_hosts()):
        return options, target
    if kind == "oci":
        return options, target if "." in target.partition("/")[0] else f"{host}/{target}"
    option = {"npm": "--registry", "pypi": "--default-index", "nuget": "--source"}[kind]
    return [*options, option, url], target


def _with_variables_by_name(options: list[str], env: dict[str, str]) -> list[str]:
    """Move each `-e NAME=VALUE` of a container into `env`, so that no value is in a command line."""
    kept: list[str] = []
    for word in options:
        if kept[-1:] in (["-e"], ["--env"]):
            name, has_value, value = word.partition("=")
            env.setdefault(name, value if has_value else f"${{{name}:-}}")
            kept.pop()
        else:
            kept.append(word)
    return [*kept, *(word for name in env for word in ("-e", name))]


def _objects(parent: Mapping[str, Any], key: str) -> list[dict[str, Any]]:
    """Some files have plain words in place of the objects for arguments."""
    listed = value if isinstance(value := parent.get(key), list) else []
    return [{"value": each} if isinstance(each, str) else _in_camel_case(dict_at(each)) for each in listed]


def _in_camel_case(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The format's first versions had names such as `registry_type`."""
    return {re.sub(r"_([a-z])", lambda match: match[1].upper(), key): value for key, value in fields.items()}

"""Read a form's fields from its JSON Schema, and turn what the user has typed into their values."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from orkas_host.base.errors import OrkasError
from orkas_host.base.untyped_json import dict_at

Schema = Mapping[str, Any]

_CHECKED = ("format", "maxItems", "maxLength", "maximum", "minItems", "minLength", "minimum")
"""Only these keywords of a server's schema reach the validator, which would fetch a `$ref`."""
_BOOLEANS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}


@dataclass(frozen=True)
class FormField:
    name: str
    schema: Schema
    is_required: bool

    @property
    def label(self) -> str:
        title, description = self.schema.get("title") or self.name, self.schema.get("description")
        return f"{title}: {description}" if description else str(title)

    @property
    def takes_several(self) -> bool:
        return self.schema.get("type") == "array"

    @property
    def options(self) -> dict[str, str]:
        """Return the label of each value that may be chosen. A field for free text has none."""
        schema = dict_at(self.schema, "items") if self.takes_several else self.schema
        if schema.get("type") == "boolean":
            return {"yes": "yes", "no": "no"}
        if titled := schema.get("oneOf") or schema.get("anyOf"):
            return {each["const"]: each.get("title", each["const"]) for each in titled}
        values = schema.get("enum", ())
        return {value: value for value in values} | dict(
            zip(values, schema.get("enumNames", ()), strict=False)
        )

    @property
    def defaults(self) -> list[str]:
        """Return the default as it would be typed, with an item for each chosen option."""
        match self.schema.get("default"):
            case None:
                return []
            case bool(value):
                return ["yes" if value else "no"]
            case value:
                return [*map(str, value if isinstance(value, list) else [value])]

    def parse(self, text: str) -> Any:
        """Return the value for `text`. An empty text gives the default, which may be None."""
        if not text.strip():
            if self.is_required and self.schema.get("default") is None:
                raise self._error("it needs a value")
            return self.schema.get("default")
        from jsonschema_rs import validate  # Slow to import.

        try:
            checked = {name: self.schema[name] for name in _CHECKED if name in self.schema}
            validate(checked, value := self._convert(text.strip()), validate_formats=True)
        except ValueError as error:
            raise self._error(getattr(error, "message", str(error))) from error
        return value

    def _convert(self, text: str) -> Any:
        kind = self.schema.get("type")
        if self.takes_several:
            items = json.loads(text) if text.startswith("[") else text.split(",")
            return [*dict.fromkeys(self._option(str(item).strip()) for item in items)]
        if kind == "boolean":
            if text.lower() not in _BOOLEANS:
                raise ValueError("it takes yes or no")
            return _BOOLEANS[text.lower()]
        if kind in ("integer", "number"):
            return _number(text, is_whole=kind == "integer")
        return self._option(text) if self.options else text

    def _option(self, text: str) -> str:
        options = self.options
        spelled = (
            value for value, label in options.items() if text.lower() in (value.lower(), label.lower())
        )
        if (value := text if text in options else next(spelled, None)) is None:
            raise ValueError(f"{text!r} is none of {', '.join(options)}")
        return value

    def _error(self, cause: str) -> OrkasError:
        return OrkasError("bad_answer", f"The field {self.name} cannot be filled in like that: {cause}.")


def fields_of(form: Schema | None) -> list[FormField]:
    properties, required = dict_at(form or {}, "properties"), (form or {}).get("required") or ()
    return [FormField(name, dict_at(properties, name), name in required) for name in properties]


def filled_in(form: Schema | None, typed: Mapping[str, str]) -> dict[str, Any]:
    """Return the form's values. A field that is left out has its default."""
    fields = fields_of(form)
    if unknown := sorted(typed.keys() - {field.name for field in fields}):
        known = ", ".join(field.name for field in fields) or "none"
        raise OrkasError("bad_answer", f"The request has no field {unknown[0]}. It has {known}.")
    values = {field.name: field.parse(typed.get(field.name, "")) for field in fields}
    return {name: value for name, value in values.items() if value is not None}


def typed_until_valid(
    fields: Sequence[FormField], ask: Callable[[FormField, str], str | None]
) -> dict[str, str] | None:
    """Ask for each field, and again with the problem if it is invalid. None means that the user left."""
    typed: dict[str, str] = {}
    for field in fields:
        problem = ""
        while field.name not in typed:
            if (text := ask(field, problem)) is None:
                return None
            try:
                field.parse(text)
                typed[field.name] = text
            except OrkasError as error:
                problem = str(error)
    return typed


def as_typed(options: Sequence[str]) -> str:
    """Return the text for several options, which may have commas of their own."""
    return json.dumps(options)


def _number(text: str, *, is_whole: bool) -> float:
    try:
        json.dumps(
            number := int(text) if is_whole or text.lstrip("-").isdecimal() else float(text), allow_nan=False
        )
    except ValueError:
        raise ValueError(f"it takes a {'whole ' if is_whole else ''}number") from None
    return number

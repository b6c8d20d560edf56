"""Lead the user through a request's dialogs: the answer, and then each field of its form."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from orkas_host.base.text import escape_invisible
from orkas_host.rendering import approval_requests
from orkas_host.rendering.approval_requests import Choice
from orkas_host.safety.permissions.approval_request import ApprovalRequest
from orkas_host.safety.permissions.forms import FormField, as_typed, fields_of, typed_until_valid


class Dialogs(Protocol):
    """Each function returns None if the user closes its dialog."""

    def choose_answer(self, title: str, text: str, labels: Sequence[str]) -> int | None:
        """Show all of `text`. The last label refuses, and is the only one that Enter may choose."""

    def choose_options(self, prompt: str, preset: Mapping[str, bool], several: bool) -> list[int] | None:
        """Offer the labels in `preset`, and return the numbers of the chosen ones."""

    def enter_text(self, prompt: str, default: str) -> str | None: ...


def ask_in_dialogs(dialogs: Dialogs, request: ApprovalRequest) -> tuple[Choice, dict[str, str]] | None:
    choices = [*approval_requests.choices_by_key(request).values()]
    title, text = f"orkas: {request.agent} is waiting", "\n".join(approval_requests.description(request))
    while (number := dialogs.choose_answer(title, text, [choice.label for choice in choices])) is not None:
        fields = fields_of(choices[number].form)
        typed = typed_until_valid(fields, lambda field, problem: _ask_field(dialogs, field, problem))
        if typed is not None:
            return choices[number], typed
    return None


def _ask_field(dialogs: Dialogs, field: FormField, problem: str) -> str | None:
    prompt = escape_invisible(f"{problem} {field.label}".strip())
    if not (values := [*field.options]):
        return dialogs.enter_text(prompt, "".join(field.defaults))
    preset = {
        f"{number}. {escape_invisible(label)}": value in field.defaults
        for number, (value, label) in enumerate(field.options.items(), 1)
    }
    if (numbers := dialogs.choose_options(prompt, preset, field.takes_several)) is None:
        return None
    chosen = [values[number] for number in numbers]
    return as_typed(chosen) if field.takes_several else "".join(chosen)

"""A notification with buttons, for a Linux desktop without zenity."""

import html
import os
from collections import deque
from collections.abc import Mapping
from signal import SIG_BLOCK, SIG_UNBLOCK, SIGTERM, pthread_sigmask

from jeepney import DBusAddress, HeaderFields, MatchRule, Message, message_bus, new_method_call
from jeepney.io.blocking import DBusConnection, open_dbus_connection
from jeepney.wrappers import unwrap_msg

from orkas_host.base.text import escape_invisible
from orkas_host.rendering import approval_requests
from orkas_host.rendering.approval_requests import Choice
from orkas_host.safety.permissions.approval_request import ApprovalRequest

MAX_LINES, MAX_CHARACTERS = 5, 300
"""A desktop cuts a longer text off, and the user must see all that they allow."""
REPLY_SECONDS = 10

_NAME = "org.freedesktop.Notifications"
_SERVICE = DBusAddress("/org/freedesktop/Notifications", _NAME, _NAME)
_CRITICAL = {"urgency": ("y", 2)}  # It stays until it is answered.
_ELSEWHERE = "To answer: orkas approvals watch"


def ask_in_notification(request: ApprovalRequest) -> Choice | None:
    summary = f"{approval_requests.requester(request)} {approval_requests.action_of(request)}"
    lines = approval_requests.essentials(request)
    fits = len(lines) <= MAX_LINES and sum(map(len, lines)) <= MAX_CHARACTERS
    with open_dbus_connection(os.environ.get("DBUS_SESSION_BUS_ADDRESS", "SESSION")) as bus:
        [features] = unwrap_msg(_send(bus, "GetCapabilities", None))
        choices = _buttons(request) if fits and {"actions", "body"} <= {*features} else {}
        body = "\n".join(lines) if choices else _ELSEWHERE
        body = html.escape(body, quote=False) if "body-markup" in features else body
        return _show(bus, escape_invisible(summary), body, choices)


def _buttons(request: ApprovalRequest) -> dict[str, Choice]:
    """Return up to three choices, since GNOME shows no more."""
    offered = {key: each for key, each in approval_requests.choices_by_key(request).items() if not each.form}
    keys = [key for key in ("o", "y", "a", "r") if key in offered][:2]
    return {key: offered[key] for key in (*keys, "d")} if keys else {}


def _show(bus: DBusConnection, summary: str, body: str, choices: Mapping[str, Choice]) -> Choice | None:
    rule = MatchRule(type="signal", interface=_NAME)
    bus.send_and_get_reply(message_bus.AddMatch(rule))
    actions = [word for key, choice in choices.items() for word in (key, choice.label)]
    with bus.filter(rule, queue=deque[Message]()) as signals:
        content = ("orkas", 0, "dialog-question", summary, body, actions, _CRITICAL if choices else {}, -1)
        pthread_sigmask(SIG_BLOCK, [SIGTERM])  # Without its id, the notification could not be taken down.
        reply = _send(bus, "Notify", "susssasa{sv}i", *content)
        [id], sender = unwrap_msg(reply), reply.header.fields[HeaderFields.sender]
        if not choices:
            return None
        try:
            pthread_sigmask(SIG_UNBLOCK, [SIGTERM])
            while True:
                signal = bus.recv_until_filtered(signals)
                if signal.header.fields[HeaderFields.sender] == sender and signal.body[0] == id:
                    member = signal.header.fields[HeaderFields.member]
                    if member in ("ActionInvoked", "NotificationClosed"):
                        return choices.get(signal.body[1])
        finally:
            bus.send(new_method_call(_SERVICE, "CloseNotification", "u", (id,)))


def _send(bus: DBusConnection, method: str, signature: str | None, *body: object) -> Message:
    return bus.send_and_get_reply(new_method_call(_SERVICE, method, signature, body), timeout=REPLY_SECONDS)

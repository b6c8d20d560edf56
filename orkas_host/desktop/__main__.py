"""Show one request, and print the user's answer as JSON. The process that waits for it applies it."""

import json
import os
import shutil
import signal
import sys
from contextlib import suppress

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.desktop import macos, zenity
from orkas_host.desktop.dialogs import Dialogs, ask_in_dialogs
from orkas_host.safety.permissions.approval_request import ApprovalRequest
from orkas_host.safety.permissions.approvals import Approvals


def answer_to(request: ApprovalRequest) -> dict[str, object] | None:
    if dialogs := _dialogs():
        answered = ask_in_dialogs(dialogs, request)
    else:
        from orkas_host.desktop.notification import ask_in_notification  # Its library is for Linux alone.

        answered = (choice, {}) if (choice := ask_in_notification(request)) else None
    return answered and {"answer": answered[0].answer, "widely": answered[0].widely, "typed": answered[1]}


def _dialogs() -> Dialogs | None:
    if sys.platform == "darwin":
        return macos
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return zenity if has_display and shutil.which("zenity") else None


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A notification is then taken down.
    with suppress(OrkasError, OSError, KeyboardInterrupt):
        if answer := answer_to(Approvals(Folders.for_user()).get(sys.argv[1])):
            print(json.dumps(answer))

"""The permission that opening a file with keys in it needs."""

import os

from orkas_host.base.masking import MASK
from orkas_host.engine.tools import Permission
from orkas_host.safety.key_files.workspace import current_key_files
from orkas_host.safety.permissions.grants import KEY_FILE
from orkas_host.tools.files.paths import SandboxedPath


def permissions_to_open(file: SandboxedPath) -> tuple[Permission, ...]:
    if not (os.path.isfile(file.real) and current_key_files.get().examine(file.real, file.typed)):
        return ()
    question = (
        f"{file.shown} holds keys. The agent would see {MASK} in place of each value that is recognised "
        "as a secret. The rest of the file goes to the model's provider, and into the conversation's log."
    )
    return (Permission(KEY_FILE, question, file.real),)

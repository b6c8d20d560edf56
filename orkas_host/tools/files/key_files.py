"""What opening a key file needs."""

import os

from orkas_host.base.masking import MASK
from orkas_host.engine.tools import Permission
from orkas_host.safety.key_files.workspace import current_key_files
from orkas_host.safety.permissions.grants import KEY_FILE
from orkas_host.tools.files.paths import SandboxedPath


def needs_to_open(place: SandboxedPath) -> tuple[Permission, ...]:
    if not (os.path.isfile(place.real) and current_key_files.get().examine(place.real, place.typed)):
        return ()
    question = (
        f"{place.shown} holds keys. The agent would see {MASK} in place of each value that is recognised "
        "as a secret. The rest of the file goes to the model's provider, and into the conversation's log."
    )
    return (Permission(KEY_FILE, question, place.real),)

"""Get the login for a private repo from the user's git credential helper or their `.netrc`."""

import netrc
import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from orkas_host.safety.process.inherited_variables import SYSTEM_PATH
from orkas_host.safety.process.spawn import Command, run_helper

HELPER_SECONDS = 30
"""This is enough to unlock a keychain."""

_NEVER_ASK = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "GCM_INTERACTIVE": "never"}


def login_for(url: str) -> tuple[str, str] | None:
    """Ask git for a login. Its helper is never told that the login worked, since it would then store it."""
    argv = ["git", "-c", "credential.interactive=false", "credential", "fill"]
    search = os.pathsep.join([SYSTEM_PATH, *filter(os.path.isabs, os.get_exec_path())])
    # In a repo, that repo's config could name a helper.
    command = Command(argv, Path("/"), os.environ | {"PATH": search}, _NEVER_ASK)
    answer = os.fsdecode(run_helper(command, os.fsencode(f"url={url}\n\n"), HELPER_SECONDS))
    fields = dict(line.partition("=")[::2] for line in answer.split("\n"))
    return (fields.get("username", ""), fields["password"]) if "password" in fields else netrc_login(url)


def netrc_login(url: str) -> tuple[str, str] | None:
    with suppress(OSError, ValueError, netrc.NetrcParseError):
        logins = netrc.netrc(os.environ.get("NETRC") or Path.home() / ".netrc").hosts
        if entry := logins.get(urlsplit(url).hostname or ""):
            return entry[0], entry[2]
    return None

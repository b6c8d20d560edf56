"""Changing a setting."""

from orkas_host.base.folders import Folders
from orkas_host.base.settings import known_setting, write_setting
from orkas_host.safety.permissions.callers import require_user


def change(folders: Folders, key: str, value: str) -> object:
    """Store `value`, and return it as parsed. Only the user can change a setting that could widen rights."""
    if known_setting(key).can_widen_rights:
        require_user(folders, f"change {key}")
    return write_setting(folders, key, value)

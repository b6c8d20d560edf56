"""Say how a build is confined, wherever the user is asked to agree to one."""

from orkas_host.safety.sandbox.spec import UNCONFINED, Backend

_CONFINED = (
    "Their own dependencies come with them. Install scripts and builds run confined: they reach download "
    "hosts, and none of your files."
)
_UNCONFINED = (
    "Nothing would confine their install scripts and builds (`orkas doctor` says why), so those would "
    "have all your rights."
)


def describe_build_sandbox(backend: Backend) -> str:
    return _UNCONFINED if backend is UNCONFINED else _CONFINED

NOT_AGREED = ("consent_needed", "declined")
"""An error has one of these codes if the user could not be asked, or has said no."""


class OrkasError(Exception):
    """This is an expected failure. The message names the cause and next step; scripts match the code."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class ConsentNeededError(OrkasError):
    def __init__(self, message: str) -> None:
        super().__init__("consent_needed", message)


def code_of(error: Exception) -> str:
    return getattr(error, "code", "system")


def describe_error(error: Exception) -> str:
    """Return an error's message for a person, without the system's `[Errno N]`."""
    if not (isinstance(error, OSError) and error.strerror):
        return str(error)
    from orkas_host.base.disk import advice_on_full_disk, is_disk_full  # The relay must start quickly.

    message = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return f"{message}. {advice_on_full_disk(error.filename)}" if is_disk_full(error) else message

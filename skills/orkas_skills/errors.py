class SkillError(Exception):
    """This is an expected failure. The message names the cause and next step; scripts match the code."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class ManifestError(SkillError):
    """A `SKILL.md` cannot be loaded. The message is the reason, without the path."""

    def __init__(self, reason: str) -> None:
        super().__init__("bad_skill", reason)

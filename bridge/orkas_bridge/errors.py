class BridgeError(Exception):
    """An expected failure. The message names the cause and the next step; scripts match the code."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code

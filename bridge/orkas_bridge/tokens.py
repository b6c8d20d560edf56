"""Makes and compares the secrets that sockets ask for."""

import hmac
import secrets


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def matches_secret(offered: object, secret: str) -> bool:
    return isinstance(offered, str) and offered.isascii() and hmac.compare_digest(offered, secret)

"""Logs in to remote servers with OAuth. One login serves every agent, and only the user can start one."""

import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from urllib.parse import urlsplit

import httpx2
from mcp.client import oauth

from orkas_host.base.http_clients import http_client
from orkas_host.connectors.config import OAuthConfig
from orkas_host.connectors.resolved import ResolvedConnector
from orkas_host.connectors.store import Connectors
from orkas_host.connectors.tokens import VaultTokenStore

ASSERTION_SECONDS = 300

_ISSUER, _CHALLENGE = "issuer", "challenge"
_CURVES = {256: "ES256", 384: "ES384", 521: "ES512"}

ShowLoginPage = Callable[[str, str], Awaitable[None]]
"""This takes the login page's address, and a local one that leads there and is safe on a command line."""


class Login:
    def __init__(self, target: ResolvedConnector) -> None:
        self._target = target
        self._options = options = target.config.oauth
        self._tokens = VaultTokenStore(
            Connectors(target.folders, target.vault, workspace=target.workspace), target.id, target.vault_name
        )
        self._client = partial(http_client, target.config.url, target.environment)
        self._has_metadata_url = options.client_id.startswith("https://") and not options.client_secret
        app = oauth.OAuthApp(
            "orkas-host",
            store=self._tokens,
            client_metadata_url=options.client_id if self._has_metadata_url else None,
            server_settings=self._settings,
            steps=_LenientSteps(),
            http_client_factory=self._client,
        )
        self.auth = app.auth(target.config.url, user_id=target.id)

    async def log_in(self, show: ShowLoginPage) -> None:
        if self._options.client_id and not await self._tokens.get(_ISSUER):
            # From now on, the server cannot have the client's secret sent to anyone else.
            await self._tokens.put(_ISSUER, (await self.auth.discover()).authorization_server.issuer)
        if self._options.without_user:
            await self.auth.refresh()
            return
        stored = await self._tokens.get(_CHALLENGE)
        challenge = oauth.Challenge.model_validate_json(stored) if stored else None
        if challenge and challenge.server_url != self.auth.server_url:
            challenge = None
        await oauth.authorize_in_browser(self.auth, challenge, open_url=partial(_open_login_page, show))
        await self._tokens.put(_CHALLENGE, None)

    async def log_out(self) -> bool:
        """Delete the tokens, and return whether the server has revoked them too."""
        is_revoked = await self.auth.delete_tokens()
        await self._tokens.clear()
        return is_revoked

    async def has_challenge(self) -> bool:
        return await self._tokens.get(_CHALLENGE) is not None

    async def store_challenge(self, challenge: oauth.Challenge) -> None:
        """Store the challenge, so that the next login asks for the scopes that the server has missed."""
        await self._tokens.put(_CHALLENGE, challenge.model_dump_json())

    async def _settings(self, _context: oauth.AuthContext) -> oauth.ServerSettings:
        options = self._options
        is_registered = options.client_id and not self._has_metadata_url
        issuer = await self._tokens.get(_ISSUER) if is_registered else None
        grant = oauth.client_credentials if issuer and options.without_user else None
        # A client that someone has registered has one address to come back to.
        is_fixed = bool(options.client_id or options.callback_port or options.redirect_uri)
        redirect_uri = options.redirect_uri or f"http://localhost:{options.callback_port}/callback"
        return oauth.ServerSettings(
            client=_registered_client(options, issuer) if issuer else None,
            grant=grant,
            scopes=options.scope.split() if options.scope or grant else None,
            redirect_uri=redirect_uri if is_fixed else None,
            allow_fixed_redirect_uri=is_fixed,
        )


class _LenientSteps(oauth.OAuthSteps):
    async def discover(self, context: oauth.StepContext, /) -> oauth.Discovery:
        """Accept an older server that misnames its issuer, as long as all its endpoints are on one host."""
        try:
            return await super().discover(context)
        except oauth.OAuthError as error:
            if error.reason != "issuer_mismatch":
                raise
            lenient = replace(context.settings, skip_issuer_metadata_validation=True)
            found = await super().discover(replace(context, settings=lenient))
            server = found.authorization_server
            urls = filter(None, (server.issuer, server.authorization_endpoint, server.token_endpoint))
            if len({urlsplit(url)[:2] for url in urls}) > 1:
                raise
            return found


async def _open_login_page(show: ShowLoginPage, local: str) -> None:
    async with httpx2.AsyncClient(trust_env=False) as client:
        await show((await client.get(local)).headers["Location"], local)


def _registered_client(options: OAuthConfig, issuer: str) -> oauth.RegisteredClient:
    return oauth.RegisteredClient(
        issuer=issuer,
        client_id=options.client_id,
        client_secret=options.client_secret or None,
        assertion_provider=partial(_sign_assertion, options) if options.private_key else None,
    )


async def _sign_assertion(options: OAuthConfig, audience: str) -> str:
    import jwt
    from cryptography.hazmat.primitives.asymmetric import ec, rsa
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    key = load_pem_private_key(options.private_key.encode(), None)
    if isinstance(key, ec.EllipticCurvePrivateKey):
        algorithm = _CURVES[key.key_size]
    else:
        algorithm = "RS256" if isinstance(key, rsa.RSAPrivateKey) else "EdDSA"
    now, client = int(time.time()), options.client_id
    claims = {"iss": client, "sub": client, "aud": audience, "iat": now, "exp": now + ASSERTION_SECONDS}
    return jwt.encode(claims | {"jti": str(uuid.uuid4())}, options.private_key, algorithm)

"""Explains what went wrong with a server, for the agent or the user who has to act on it."""

import httpx2
from mcp import MCPError
from mcp.client import oauth
from pydantic import ValidationError

from orkas_host.base.errors import OrkasError, code_of, describe_error
from orkas_host.base.masking import masked
from orkas_host.base.text import shorten

NEEDS_LOGIN = "needs_login"
MAX_CAUSE = 4000

_REGISTER = "Register an app with the service, and give `orkas mcp edit` its --client-id and --redirect-uri."


def innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def connector_error(id: str, error: BaseException, what: str, status: int | None = None) -> OrkasError:
    """Return the error to show. `what` says what did not happen, and `status` is the last HTTP status."""
    match error := innermost(error):
        case oauth.AuthorizationRequiredError():
            why = "more permissions" if error.reason == "insufficient_scope" else "a login"
            return OrkasError(NEEDS_LOGIN, f"{id} needs {why}. The user can run: orkas mcp login {id}")
        case oauth.PreRegistrationRequiredError():
            return OrkasError("login_failed", f"{id} does not register clients by itself. {_REGISTER}")
        case oauth.OAuthError():
            detail = f" ({error.description or error.error_code})" if error.error_code else ""
            return OrkasError("login_failed", f"The login to {id} failed: {error}{detail}.")
    code = code_of(error) if isinstance(error, OrkasError) else "connector_failed"
    cause = shorten(masked(_describe_cause(error, status)), MAX_CAUSE).rstrip(".")
    return OrkasError(code, f"{id} {what}: {cause}.")


def _describe_cause(error: BaseException, status: int | None) -> str:
    match error:
        case httpx2.HTTPStatusError():
            return _describe_status(error.response.status_code)
        case MCPError(__cause__=httpx2.RequestError() as cause):
            return _describe_cause(cause, None)
        case MCPError() if status and status >= 400:
            return f"{error.message.rstrip('.')}; {_describe_status(status)}"
        case httpx2.RequestError():
            return f"it cannot be reached ({str(error) or type(error).__name__})"
        case ValidationError():
            first = error.errors(include_input=False)[0]
            return f"its reply is not valid MCP ({'.'.join(map(str, first['loc']))}: {first['msg']})"
    return (describe_error(error) if isinstance(error, Exception) else "") or type(error).__name__


def _describe_status(status: int) -> str:
    advice = ", so it refuses its credentials" if status in (401, 403) else ""
    return f"it answered with HTTP status {status}{advice}"

"""Cookie-based user identity, which separates users' graphs and saved runs on a shared server."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import Response
from streamlit import config

from heta_core.digests import compute_digest
from heta_core.store.directories import SHARED_ENV_VAR
from heta_core.store.owner import use_owner

COOKIE_NAME = "heta_visitor"
COOKIE_MAX_AGE_SECONDS = 400 * 24 * 3600
LOOPBACK_ADDRESSES = ("127.0.0.1", "localhost", "::1")
MAX_SHARED_UPLOAD_MEGABYTES = 200


def is_shared_server() -> bool:
    """Check whether the server runs in multi-user mode.

    Returns:
        Whether `HETA_SHARED` differs from "0" or, if it is unset or empty, whether Streamlit's
        `server.address` is not a loopback address.
    """
    env_value = os.environ.get(SHARED_ENV_VAR)
    return (
        env_value != "0" if env_value else st.get_option("server.address") not in LOOPBACK_ADDRESSES
    )


def limit_shared_upload_size() -> None:
    """Cap uploads at `MAX_SHARED_UPLOAD_MEGABYTES` on a shared server, however it was started."""
    option = "server.maxUploadSize"
    if is_shared_server() and config.get_option(option) > MAX_SHARED_UPLOAD_MEGABYTES:
        config.set_option(option, MAX_SHARED_UPLOAD_MEGABYTES)


def get_browser_user_id() -> str | None:
    """Identify the user of the current browser tab. Call it only on a script thread.

    Returns:
        The digest of the browser's cookie, or None on a single-user server.
    """
    if not is_shared_server():
        return None
    # Without the cookie, a random token identifies the user until the tab is closed.
    token = st.context.cookies.get(COOKIE_NAME) or secrets.token_urlsafe()
    return str(st.session_state.setdefault("owner", compute_digest(token)))


@contextmanager
def use_current_user_files() -> Iterator[None]:
    """Scope saved-file access to the current user, in a `with` block or a decorated function.

    Streamlit runs widget callbacks and fragments outside the main script, so each one that reads or
    writes saved files needs its own block. Without it, a shared server gives access to no files.
    """
    with use_owner(get_browser_user_id()):
        yield


class IdentityCookieMiddleware(BaseHTTPMiddleware):
    """Middleware that sets or renews the identity cookie on a shared server's HTML responses."""

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        response = await call_next(request)
        if is_shared_server() and "text/html" in request.headers.get("accept", ""):
            token = request.cookies.get(COOKIE_NAME) or secrets.token_urlsafe()
            secure = request.url.scheme == "https"
            response.set_cookie(
                COOKIE_NAME, token, COOKIE_MAX_AGE_SECONDS, secure=secure, httponly=True
            )
            response.headers["Cache-Control"] = "private, no-store"
        return response

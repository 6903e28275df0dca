"""The cookie that names a session: the application's own, or one that it asks the middleware to set."""

from __future__ import annotations

import os
import re
from hashlib import blake2b

DEFAULT_NAME = "foretrail"

_YEAR = 365 * 86400
_SHAREABLE = re.compile(r"public|s-maxage|max-age=0*[1-9]", re.IGNORECASE)
_EXPIRED = re.compile(r";\s*(?:max-age=(?:0+\s*(?:;|$)|-)|expires=[^;]*1970)", re.IGNORECASE)


def hashed(session_key: str) -> str:
    """A session's key logs its holder in, so only this leaves the process."""
    return blake2b(session_key.encode("utf-8", "replace")).hexdigest()[:32]


class SessionCookie:
    def __init__(self, name: str) -> None:
        self._name = name
        self._find = re.compile(rf'(?:^|[;\n])\s*{re.escape(name)}="?([^;"\n]+)([^\n]*)').search

    def value(self, cookie: str, set_cookies: str) -> str | None:
        """The response's value goes first, so that a first page has the id of the pages after it."""
        found = self._find(set_cookies) if set_cookies else None
        if not found or _EXPIRED.search(found[2]):
            found = self._find(cookie)
        return found[1] if found else None

    def new(self, cache_control: str, *, secure: bool) -> str | None:
        """A Set-Cookie value, unless a shared cache might hand the same one to other visitors."""
        if _SHAREABLE.search(cache_control) and "private" not in cache_control.lower():
            return None
        attributes = f"Path=/; Max-Age={_YEAR}; HttpOnly; SameSite=Lax{'; Secure' if secure else ''}"
        return f"{self._name}={os.urandom(16).hex()}; {attributes}"

"""The middleware for Django's `MIDDLEWARE`, set by a `FORETRAIL` dict in the settings."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from asgiref.sync import iscoroutinefunction, markcoroutinefunction, sync_to_async
from django.conf import settings
from django.contrib.admindocs import utils as patterns
from django.http import HttpResponse

from foretrail_middleware.beacon import MAX_BODY_BYTES
from foretrail_middleware.cookies import hashed
from foretrail_middleware.recorder import (
    OWN_PATHS,
    SEEN,
    Exchange,
    Framework,
    Middleware,
    Recorder,
    raw_uri,
    target_of,
)

_REMEMBERED_LOGINS = 50_000


class ForetrailMiddleware(Middleware):
    """It may stand anywhere in `MIDDLEWARE`. In first place it also sees what other middleware answers itself."""

    sync_capable = async_capable = True

    def __init__(self, get_response: Callable[[Any], Any]) -> None:
        options = {name.lower(): value for name, value in getattr(settings, "FORETRAIL", {}).items()}
        super().__init__(Framework(_Visitors().identify, _template), options)
        self.get_response = get_response
        self._is_async = iscoroutinefunction(get_response)
        if self._is_async:
            markcoroutinefunction(self)

    def __call__(self, request: Any) -> Any:
        if SEEN in request.META or SEEN in getattr(request, "scope", ()):
            return self.get_response(request)
        query, raw = request.META.get("QUERY_STRING", ""), raw_uri(request.META)
        target = target_of(request.path, query, "utf-8", raw or _raw_path(request))
        exchange = Exchange(request, request.META, request.method, request.scheme, target)
        if self._options.beacon and request.path_info in OWN_PATHS:
            return (sync_to_async(self._answer) if self._is_async else self._answer)(exchange)
        if self._is_async:
            return self._call_async(exchange)
        return self._watch(exchange, self.get_response(request))

    async def _call_async(self, exchange: Exchange) -> Any:
        response = await self.get_response(exchange.request)
        if self._options.set_cookie:  # `consent` may use the database
            return await sync_to_async(self._watch)(exchange, response)
        return self._watch(exchange, response)

    def _watch(self, exchange: Exchange, response: Any) -> Any:
        ending = _Ending(self._recorder, exchange, response)
        if self._options.set_cookie:
            ending.read_headers()
            if cookie := self._recorder.new_cookie(exchange):
                response.cookies.load(cookie)
                ending.own_cookie = cookie.partition("=")[0]
        if response.streaming and "Content-Length" not in response and not getattr(response, "file_to_stream", None):
            count = ending.count_async if response.is_async else ending.count
            response.streaming_content = count(response.streaming_content)
        # Not the response's `close`: another middleware may still replace the response, as with a 304.
        exchange.request.close = ending.close
        return response

    def _answer(self, exchange: Exchange) -> Any:
        body = b""
        with suppress(OSError):
            body = exchange.request.read(MAX_BODY_BYTES + 1)
        reply = self._recorder.answer(exchange, exchange.request.path_info, body)
        return HttpResponse(reply.body, status=reply.status, headers=dict(reply.headers))


class _Ending:
    """Records a response when Django closes its request: a new session has its key by then, and headers are final."""

    def __init__(self, recorder: Recorder, exchange: Exchange, response: Any) -> None:
        self._recorder, self._exchange = recorder, exchange
        # Not the response itself: it holds this object, and a cycle would keep its content in memory.
        self._headers, self._cookies, self._status = response.headers, response.cookies, response.status_code
        self._size = 0 if response.streaming else sum(map(len, getattr(response, "_container", ())))
        self.own_cookie = ""

    def read_headers(self) -> None:
        # The middleware's own cookie is left out, or every visitor's first page would count as one that sets it.
        cookies = [each.OutputString() for name, each in self._cookies.items() if name != self.own_cookie]
        self._exchange.read_headers([*self._headers.items(), *(("set-cookie", cookie) for cookie in cookies)])

    def close(self) -> None:
        exchange = self._exchange
        if vars(exchange.request).pop("close", None):
            try:
                self.read_headers()
                self._recorder.record(self._recorder.describe(exchange), self._status, exchange.length or self._size)
            finally:
                exchange.request.close()

    def count(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self._size += len(chunk)
            yield chunk

    async def count_async(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        async for chunk in chunks:
            self._size += len(chunk)
            yield chunk


class _Visitors:
    """Remembers whose a session is, so that views which load the user and views which do not see one visitor."""

    def __init__(self) -> None:
        self._recent: dict[str, object] = {}
        self._older: dict[str, object] = {}

    def identify(self, request: Any) -> tuple[object, object]:
        session = vars(request).get("session")
        key = getattr(session, "session_key", None) or request.COOKIES.get(settings.SESSION_COOKIE_NAME)
        user = _loaded_user(request)
        if key:
            content = vars(session).get("_session_cache") if session is not None else None
            digest = hashed(key)
            if user is None and content is not None:
                user = content.get("_auth_user_id")
            elif user is None:
                user = self._recent.get(digest, self._older.get(digest))
            if user is not None or digest in self._recent or digest in self._older:
                if len(self._recent) >= _REMEMBERED_LOGINS:
                    self._recent, self._older = {}, self._recent
                self._recent[digest] = user
        # A signed cookie is the session's content, and changes with it.
        return user, None if settings.SESSION_ENGINE.endswith(".signed_cookies") else key


def _loaded_user(request: Any) -> object:
    for name in ("user", "_cached_user", "_acached_user"):
        user = vars(request).get(name)
        if hasattr(type(user), "is_authenticated") and user.is_authenticated:  # the lazy proxy's class has none
            return user.pk
    return None


def _raw_path(request: Any) -> str:
    raw: bytes = getattr(request, "scope", {}).get("raw_path") or b""
    return raw.decode("latin-1")


def _template(request: Any) -> str | None:
    if request.resolver_match is None:
        return None
    return f"{request.path.removesuffix(request.path_info)}/{_as_template(request.resolver_match.route)}"


@lru_cache(maxsize=1024)
def _as_template(route: str) -> str:
    """A route of `re_path` is a regular expression."""
    if not set(route) & set("^$(\\"):
        return route
    route = patterns.replace_named_groups(patterns.remove_non_capturing_groups(route))
    return str(patterns.replace_metacharacters(patterns.replace_unnamed_groups(route))).replace("\\", "")

"""The middleware for Flask and any other WSGI application."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from http import HTTPStatus
from typing import Any

from foretrail_middleware.beacon import MAX_BODY_BYTES
from foretrail_middleware.recorder import (
    OWN_PATHS,
    SEEN,
    Exchange,
    Framework,
    Middleware,
    Recorder,
    raw_uri,
    target_of,
    user_in_session,
)

Environ = dict[str, Any]
Write = Callable[[bytes], object]
StartResponse = Callable[..., Write]


class ForetrailMiddleware(Middleware):
    """`app.wsgi_app = ForetrailMiddleware(app.wsgi_app, url=..., token=...)`, or wrap any WSGI application in it."""

    def __init__(self, app: Callable[..., Iterable[bytes]], url: str | None = None, **options: Any) -> None:
        super().__init__(Framework(_identify, _template), {"url": url, **options})
        self.app = app

    def __call__(self, environ: Environ, start_response: StartResponse) -> Iterable[bytes]:
        if SEEN in environ:
            return self.app(environ, start_response)
        environ[SEEN] = True
        exchange = Exchange(environ, environ, environ["REQUEST_METHOD"], environ.get("wsgi.url_scheme", "http"), "")
        if self._options.beacon and environ.get("PATH_INFO") in OWN_PATHS:
            return self._answer(exchange, start_response)
        response = _Response(self._recorder, exchange, start_response)
        try:
            body = response.body = self.app(environ, response.start)
        except Exception:
            response.record()
            raise
        # Servers treat lists and files specially, so the body is wrapped only if there is no other way to its size.
        if not response.status:
            return response
        if response.fields and exchange.length is None:
            if isinstance(body, (list, tuple)):
                response.size += sum(map(len, body))
            elif type(body) is not environ.get("wsgi.file_wrapper") and not hasattr(body, "read"):
                return response
        response.record()
        return body

    def _answer(self, exchange: Exchange, start_response: StartResponse) -> Iterable[bytes]:
        environ: Environ = exchange.request
        body = b""
        with suppress(ValueError, OSError):
            unstated = MAX_BODY_BYTES + 1 if environ.get("wsgi.input_terminated") else 0
            length = max(int(environ.get("CONTENT_LENGTH") or unstated), 0)
            body = environ["wsgi.input"].read(min(length, MAX_BODY_BYTES + 1))
        app: Any = getattr(self.app, "__self__", self.app)
        with ExitStack() as flask_context:  # in which the visitor is who they are on any other route
            with suppress(Exception):
                flask_context.enter_context(app.request_context(environ))
            reply = self._recorder.answer(exchange, environ["PATH_INFO"], body)
        start_response(f"{reply.status} {HTTPStatus(reply.status).phrase}", list(reply.headers))
        return [reply.body]


class _Response:
    __slots__ = ("_exchange", "_recorder", "_start_response", "_write", "body", "fields", "size", "status")

    body: Iterable[bytes]
    _write: Write

    def __init__(self, recorder: Recorder, exchange: Exchange, start_response: StartResponse) -> None:
        self._recorder, self._exchange, self._start_response = recorder, exchange, start_response
        self.fields: str | None = None
        self.status = self.size = 0

    def start(self, status: str, headers: list[tuple[str, str]], *exc_info: Any, **keywords: Any) -> Write:
        """Flask calls this with its request still open and its session already saved."""
        exchange, recorder = self._exchange, self._recorder
        self._locate()
        exchange.read_headers(headers)
        if recorder.options.set_cookie and (cookie := recorder.new_cookie(exchange)):
            headers = [*headers, ("Set-Cookie", cookie)]
        self._write = self._start_response(status, headers, *exc_info, **keywords)
        self.status = int(status[:3]) if status[:3].isdecimal() else 500
        self.fields = recorder.describe(exchange)
        return self._counting_write

    def record(self) -> None:
        if not self.status:
            self._locate()
            self.status, self.fields = 500, self._recorder.describe(self._exchange)
        fields, self.fields = self.fields, None
        self._recorder.record(fields, self.status, self._exchange.length or self.size)

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self.body:
            self.size += len(chunk)
            yield chunk

    def close(self) -> None:
        self.record()
        if hasattr(self.body, "close"):
            self.body.close()

    def _counting_write(self, chunk: bytes) -> object:
        self.size += len(chunk)
        return self._write(chunk)

    def _locate(self) -> None:
        """Late, since a middleware further in may have put a proxy's prefix in front."""
        environ = self._exchange.request
        path = environ.get("SCRIPT_NAME", "") + environ.get("PATH_INFO", "")
        self._exchange.target = target_of(path, environ.get("QUERY_STRING", ""), "latin-1", raw_uri(environ))


def _identify(environ: Environ) -> tuple[object, object]:
    user, key = None, None
    flask = sys.modules.get("flask")
    if flask and environ.get("werkzeug.request") is not None and flask.has_request_context():
        session = flask.session._get_current_object()
        user = user_in_session(session)
        # Only a session kept on the server has an id, and an empty one gets another with every request.
        if issubclass(type(session), dict) and dict.__len__(session) > dict.__contains__(session, "_permanent"):
            key = getattr(session, "sid", None)
    return environ.get("REMOTE_USER") if user is None else user, key


def _template(environ: Environ) -> str | None:
    request: Any = environ.get("werkzeug.request")
    rule = getattr(request, "url_rule", None)
    return f"{request.script_root}{rule.rule}" if rule else None

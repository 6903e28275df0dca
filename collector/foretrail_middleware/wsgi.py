"""The middleware for Flask and any other WSGI application."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from http import HTTPStatus
from time import time
from typing import Any

from foretrail_middleware.beacon import MAX_BODY_BYTES
from foretrail_middleware.events import WSGI_HEADERS, Request, Told, response_headers, target_of
from foretrail_middleware.recorder import OWN_PATHS, SEEN, Framework, Middleware, headers_in, user_in_session

Environ = dict[str, Any]
Write = Callable[[bytes], object]
StartResponse = Callable[..., Write]

# gunicorn keeps the URL as it was sent in RAW_URI, and other servers in REQUEST_URI.
_LINE = ("REQUEST_METHOD", "wsgi.url_scheme", "SCRIPT_NAME", "PATH_INFO", "QUERY_STRING", "RAW_URI", "REQUEST_URI")
_NOTED = (*_LINE, "REMOTE_ADDR", *WSGI_HEADERS)


class ForetrailMiddleware(Middleware):
    """`app.wsgi_app = ForetrailMiddleware(app.wsgi_app, url=..., token=...)`, or wrap any WSGI application in it."""

    def __init__(self, app: Callable[..., Iterable[bytes]], url: str | None = None, **options: Any) -> None:
        super().__init__(Framework(_read, _identify, _template), {"url": url, **options})
        self.app = app

    def __call__(self, environ: Environ, start_response: StartResponse) -> Iterable[bytes]:
        if SEEN in environ:
            return self.app(environ, start_response)
        environ[SEEN] = True
        if self._options.beacon and environ.get("PATH_INFO") in OWN_PATHS:
            return self._answer(environ, start_response)
        response = _Response(self, environ, start_response)
        try:
            body = response.body = self.app(environ, response.start)
        except Exception:
            response.record()
            raise
        # Servers treat lists and files specially, so the body is wrapped only if there is no other way to its size.
        if not response.status:
            return response
        if response.told and not response.states_size():
            if isinstance(body, (list, tuple)):
                response.size += sum(map(len, body))
            elif type(body) is not environ.get("wsgi.file_wrapper") and not hasattr(body, "read"):
                return response
        response.record()
        return body

    def _answer(self, environ: Environ, start_response: StartResponse) -> Iterable[bytes]:
        body = b""
        with suppress(ValueError, OSError):
            unstated = MAX_BODY_BYTES + 1 if environ.get("wsgi.input_terminated") else 0
            length = max(int(environ.get("CONTENT_LENGTH") or unstated), 0)
            body = environ["wsgi.input"].read(min(length, MAX_BODY_BYTES + 1))
        app: Any = getattr(self.app, "__self__", self.app)
        with ExitStack() as flask_context:  # in which the visitor is who they are on any other route
            with suppress(Exception):
                flask_context.enter_context(app.request_context(environ))
            reply = self._reply(environ, [*map(environ.get, _NOTED)], environ["PATH_INFO"], headers_in(environ), body)
        start_response(f"{reply.status} {HTTPStatus(reply.status).phrase}", list(reply.headers))
        return [reply.body]


class _Response:
    body: Iterable[bytes] = ()
    told: Told | None = None
    status = size = 0
    _headers: Iterable[tuple[str, str]] = ()

    def __init__(self, middleware: ForetrailMiddleware, environ: Environ, start_response: StartResponse) -> None:
        self._middleware, self._environ, self._start_response = middleware, environ, start_response
        self._started = time()

    def start(self, status: str, headers: list[tuple[str, str]], *exc_info: Any, **keywords: Any) -> Write:
        """Flask calls this with its request still open and its session already saved."""
        middleware, environ, cookie = self._middleware, self._environ, None
        self._headers = headers
        if middleware._options.set_cookie:
            cookie = middleware._new_cookie(environ, [*map(environ.get, _NOTED)], headers)
            headers = [*headers, ("Set-Cookie", cookie)] if cookie else headers
        self._write = self._start_response(status, headers, *exc_info, **keywords)
        self.status = int(status[:3])
        self.told = middleware._tell(environ, cookie)
        return self._counting_write

    def states_size(self) -> bool:
        for name, _ in self._headers:
            if name == "Content-Length":
                return True
        return response_headers(self._headers)[4] is not None

    def record(self) -> None:
        if not self.status:
            self.status, self.told = 500, self._middleware._tell(self._environ)
        told, self.told = self.told, None
        if told:
            noted = [*map(self._environ.get, _NOTED)]
            self._middleware._sender.put((self._started, noted, told, self.status, self._headers, self.size))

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


def _read(noted: list[Any]) -> Request:
    method, scheme, root, path, query, raw_uri, request_uri, address = noted[:8]
    target = target_of((root or "") + (path or ""), query, "latin-1", raw_uri or request_uri)
    return method, scheme or "http", target, address, noted[8:]


def _identify(environ: Environ) -> tuple[object, object]:
    user = key = None
    flask: Any = sys.modules.get("flask")
    if flask and "werkzeug.request" in environ and flask.has_request_context():
        session = flask.session._get_current_object()
        if issubclass(type(session), dict) and dict.__len__(session) > dict.__contains__(session, "_permanent"):
            # Only a session kept on the server has an id, and an empty one gets another with every request.
            user, key = user_in_session(session), getattr(session, "sid", None)
    return environ.get("REMOTE_USER") if user is None else user, key


def _template(environ: Environ) -> str | None:
    request: Any = environ.get("werkzeug.request")
    rule = getattr(request, "url_rule", None)
    return f"{request.script_root}{rule.rule}" if rule else None

"""The middleware for FastAPI, Starlette and any other ASGI application."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from foretrail_middleware.beacon import MAX_BODY_BYTES
from foretrail_middleware.recorder import OWN_PATHS, SEEN, Exchange, Framework, Middleware, target_of, user_in_session

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

_REQUEST_HEADERS = {
    name.encode(): "HTTP_" + name.upper().replace("-", "_")
    for name in (
        *("host", "user-agent", "referer", "cookie", "x-forwarded-for", "x-forwarded-host"),
        *("sec-fetch-dest", "sec-fetch-site", "origin", "sec-purpose", "purpose", "x-purpose", "x-moz"),
    )
}


class ForetrailMiddleware(Middleware):
    """`app.add_middleware(ForetrailMiddleware, url=..., token=...)`, or wrap any ASGI application in it."""

    def __init__(self, app: Callable[..., Awaitable[None]], url: str | None = None, **options: Any) -> None:
        super().__init__(Framework(_identify, _template), {"url": url, **options})
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or SEEN in scope:
            return await self.app(scope, receive, self._flushing(send) if scope["type"] == "lifespan" else send)
        scope[SEEN] = True
        recorder, exchange = self._recorder, _exchange(scope)
        if self._options.beacon and scope["path"].endswith(OWN_PATHS):
            path = scope["path"].removeprefix(scope.get("root_path", "").rstrip("/"))
            if path in OWN_PATHS:
                return await self._answer(exchange, path, receive, send)
        status = size = 0
        streaming: str | None = None  # the event, while its size is still being counted

        async def watching(message: Message) -> None:
            nonlocal status, size, streaming
            if message["type"] == "http.response.start":
                status = message["status"]
                message = self._read_start(exchange, message)
                await send(message)
                streaming, length = self._describe(exchange), exchange.length
                if length is not None:
                    recorder.record(streaming, status, length)
                    streaming = None
                return
            await send(message)
            if streaming:
                size += len(message.get("body") or b"")
                if not message.get("more_body"):
                    recorder.record(streaming, status, size)
                    streaming = None

        try:
            return await self.app(scope, receive, watching)
        except Exception:
            if not status:
                status, streaming = 500, self._describe(exchange)
            raise
        finally:
            if streaming:
                recorder.record(streaming, status, size)

    async def _answer(self, exchange: Exchange, path: str, receive: Receive, send: Send) -> None:
        body, has_more = b"", True
        while has_more and len(body) <= MAX_BODY_BYTES:
            message = await receive()
            body, has_more = body + message.get("body", b""), message.get("more_body", False)
        reply = self._recorder.answer(exchange, path, body)
        headers = [(name.encode(), value.encode()) for name, value in reply.headers]
        await send({"type": "http.response.start", "status": reply.status, "headers": headers})
        await send({"type": "http.response.body", "body": reply.body})

    def _read_start(self, exchange: Exchange, message: Message) -> Message:
        headers = message.get("headers") or ()
        if not isinstance(headers, (list, tuple)):  # an iterator can be read only once
            headers = message["headers"] = list(headers)
        exchange.read_headers([(str(name, "latin-1"), str(value, "latin-1")) for name, value in headers])
        if self._options.set_cookie and (cookie := self._recorder.new_cookie(exchange)):
            return {**message, "headers": [*headers, (b"set-cookie", cookie.encode())]}
        return message

    def _describe(self, exchange: Exchange) -> str | None:
        # FastAPI sets its root path only once it is called. Some servers put it in the path, and some do not.
        root = _root(exchange.request)
        if root and not _is_under(exchange.request["path"], root):
            exchange.target = target_of(root, "", "utf-8") + exchange.target
        return self._recorder.describe(exchange)

    def _flushing(self, send: Send) -> Send:
        async def flushing(message: Message) -> None:
            if message["type"].startswith("lifespan.shutdown."):
                flush = self._recorder.sender.flush_at_exit
                try:
                    await asyncio.get_running_loop().run_in_executor(None, flush)
                except RuntimeError:  # Trio, not asyncio
                    flush()
            await send(message)

        return flushing


def _exchange(scope: Scope) -> Exchange:
    client = scope.get("client")
    environ = {"REMOTE_ADDR": client[0] if client else ""}
    for name, value in scope.get("headers", ()):
        if name in _REQUEST_HEADERS:
            key, text = _REQUEST_HEADERS[name], value.decode("latin-1")
            environ[key] = f"{environ[key]}{'; ' if name == b'cookie' else ','}{text}" if key in environ else text
    query, raw = scope.get("query_string") or b"", scope.get("raw_path") or b""
    target = target_of(scope["path"], query.decode("latin-1"), "utf-8", raw.decode("latin-1"))
    return Exchange(scope, environ, scope["method"], scope.get("scheme", "http"), target)


def _root(scope: Scope) -> str:
    """Starlette adds each mount to `root_path`, and keeps the server's own as `app_root_path`."""
    root: str = scope.get("app_root_path", scope.get("root_path")) or ""
    return root.rstrip("/")


def _is_under(path: str, root: str) -> bool:
    return f"{path}/".startswith(f"{root}/")


def _identify(scope: Scope) -> tuple[object, object]:
    """Starlette's session is a signed cookie that changes with its content, so it gives no session id."""
    user: Any = scope.get("user")
    # Asking the class leaves a lazy proxy, such as that of Django Channels, unloaded.
    if user is not None and hasattr(type(user), "is_authenticated") and user.is_authenticated:
        try:
            return user.identity, None
        except (AttributeError, NotImplementedError):
            return getattr(user, "id", None) or getattr(user, "username", None), None
    return user_in_session(scope["session"]) if "session" in scope else None, None


def _template(scope: Scope) -> str | None:
    """A route knows only its own end of the path. Mounts and routers' prefixes are read off the path itself."""
    route: Any = scope.get("route")
    if not hasattr(route, "methods"):
        return None
    path, root = scope["path"], _root(scope)
    segments = (path if _is_under(path, root) else root + path).split("/")
    parameters = {name: str(value) for name, value in scope.get("path_params", {}).items()}
    depth = route.path.count("/") + sum(parameters.pop(name, "").count("/") for name in route.param_convertors)
    prefix = segments[: len(segments) - depth]
    for name, value in parameters.items():
        if value in prefix:
            prefix[prefix.index(value)] = f"{{{name}}}"
    return "/".join(prefix) + str(route.path)

"""What the three middlewares share. Each only translates its protocol for this."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from foretrail_middleware import beacon
from foretrail_middleware.events import EventWriter, Request, Told, response_headers, text_of
from foretrail_middleware.options import Options
from foretrail_middleware.sender import Sender

SEEN = "foretrail.seen"  # in a scope or an environ: a middleware further out is recording this request
OWN_PATHS = (beacon.SCRIPT_PATH, beacon.BEACON_PATH)


class Framework(NamedTuple):
    """`identify` and `template` are given the framework's request, and may load nothing."""

    read: Callable[[Any], Request]  # from what the middleware noted
    identify: Callable[[Any], tuple[object, object]]  # the user and the session's key
    template: Callable[[Any], object]


class Reply(NamedTuple):
    status: int
    headers: Sequence[tuple[str, str]]
    body: bytes = b""


class Middleware:
    """Once it is made, a fault in here or in a callable costs an event or a field, and never a response."""

    def __init__(self, framework: Framework, options: Mapping[str, Any]) -> None:
        self._options = given = Options(**options)
        self._framework = framework
        self._writer = EventWriter(given, framework.read)
        self._sender = Sender(given, self._writer.write)
        self._beacon = beacon.Beacon()
        asked = (given.user, given.session, given.name, given.tier, given.consent, given.templates, given.beacon)
        self._asks_more = any(asked)

    def stats(self) -> dict[str, Any]:
        """This process's events: `sent`, `queued`, and `dropped` by reason."""
        return self._sender.stats()

    def flush(self, timeout: float | None = None) -> bool:
        """Waits until nothing is queued, for `exit_timeout` by default, and tells whether that came about."""
        return self._sender.flush(timeout)

    def _tell(self, request: Any, new_cookie: str | None = None, is_beacon: bool = False) -> Told | None:
        """What can be known only while the request is open, or None if it does not count."""
        try:
            user, session = self._framework.identify(request)
            user, session = None if user is None else str(user), str(session) if session else None
        except Exception:
            self._warn("visitor")
            user = session = None
        if new_cookie:
            session = new_cookie.partition("=")[2].partition(";")[0]
        if not self._asks_more:
            return user, session, None, None, None
        options, ask = self._options, partial(self._ask, request)
        name = None if is_beacon else ask("name", options.name)
        if (options.beacon and not is_beacon and not name) or not self._consents(request):
            return None
        tier = ask("tier", options.tier)
        if tier not in (None, "", "deep", "ordinary"):
            self._sender.warn("tier", "Foretrail's tier must be 'deep', 'ordinary' or None, not %.50r", tier)
            tier = None
        return (
            ask("user", options.user) if options.user else user,
            ask("session", options.session) if options.session else session,
            name,
            tier,
            ask("template", self._framework.template) if options.templates and not is_beacon else None,
        )

    def _new_cookie(self, request: Any, noted: Any, response: Iterable[Any]) -> str | None:
        """With `set_cookie`, the Set-Cookie value for a page whose visitor has none yet."""
        try:
            _, scheme, target, _, headers = self._framework.read(noted)
            content_type, cache_control, _, set_cookies, _ = map(text_of, response_headers(response))
            cookie = self._writer.cookie
            if not cookie or not content_type.startswith("text/html") or cookie.value(text_of(headers[1]), set_cookies):
                return None
            is_wanted = self._writer.counts(target) and self._consents(request)
            return cookie.new(cache_control, secure=scheme == "https") if is_wanted else None
        except Exception:
            self._warn("cookie")
            return None

    def _reply(self, request: Any, noted: Any, path: str, headers: Mapping[str, str], body: bytes) -> Reply:
        """With `beacon`, the response to one of OWN_PATHS. `headers` has lower-case names."""
        report = self._framework.read(noted)
        method, values = report[0], report[4]
        if path == beacon.SCRIPT_PATH:
            if method not in ("GET", "HEAD"):
                return Reply(405, [("allow", "GET, HEAD")])
            return Reply(200, beacon.SCRIPT_HEADERS, beacon.SCRIPT if method == "GET" else b"")
        address = self._writer.client(report)[0]
        status, event = self._beacon.receive(method, headers, body, address)
        if event and (told := self._tell(request, is_beacon=True)):
            scheme, _, rest = event["page"].partition("://")
            host, _, target = rest.partition("/")
            seen = (event.get("referrer"), values[1], None, None, host, values[5], None)
            view = ("GET", scheme, f"/{target}", address, seen)
            if line := self._writer.write((time.time(), noted, told, 200, (), 0), "beacon", view):
                self._sender.put(line)
        return Reply(status, beacon.ANSWER_HEADERS)

    def _consents(self, request: Any) -> bool:
        try:
            return self._options.consent is None or bool(self._options.consent(request))
        except Exception:
            self._warn("consent")
            return False

    def _ask(self, request: Any, what: str, function: Callable[[Any], object] | None) -> str | None:
        try:
            answer = function(request) if function else None
            return None if answer is None or answer is False else str(answer)
        except Exception:
            self._warn(what)
            return None

    def _warn(self, what: str) -> None:
        self._sender.warn(what, "Foretrail could not get a request's %s", what, exc_info=True)


def user_in_session(session: Any) -> object:
    """Where Flask-Login, and applications by convention, keep the user's id. Only a plain dict is surely loaded."""
    if not issubclass(type(session), dict):
        return None
    return dict.get(session, "_user_id", dict.get(session, "user_id"))


def headers_in(environ: Mapping[str, Any]) -> dict[str, str]:
    return {key[5:].lower().replace("_", "-"): value for key, value in environ.items() if key.startswith("HTTP_")}

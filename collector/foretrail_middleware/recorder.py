"""Turns a request and its response into an event. Each middleware only translates its protocol for this."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from json.encoder import encode_basestring_ascii as quoted
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from foretrail_middleware import beacon
from foretrail_middleware.cookies import DEFAULT_NAME, SessionCookie, hashed
from foretrail_middleware.options import Options, path_matcher
from foretrail_middleware.proxies import Proxies
from foretrail_middleware.sender import Sender

# In a scope or an environ: a middleware further out is recording this request.
SEEN = "foretrail.seen"

OWN_PATHS = (beacon.SCRIPT_PATH, beacon.BEACON_PATH)

_MAX_TEXT = 4096  # the service's limit
_MAX_HEADER = 1024
_HOST = re.compile(r"[\w.-]{1,253}(?::\d{1,5})?|\[[\da-fA-F:.]{2,45}\](?::\d{1,5})?", re.ASCII)
_PRINTABLE = "".join(map(chr, range(33, 127)))
_RESPONSE_HEADERS = frozenset({"content-type", "content-length", "cache-control", "vary", "set-cookie"})


class Framework(NamedTuple):
    """What a framework knows of a request. Neither function may load anything."""

    identify: Callable[[Any], tuple[object, object]]  # the user and the session's key
    template: Callable[[Any], str | None]


class Reply(NamedTuple):
    status: int
    headers: Sequence[tuple[str, str]]
    body: bytes = b""


class Exchange:
    """One request and what is known of its response. Texts hold a byte in each character, as in WSGI."""

    __slots__ = ("environ", "headers", "method", "request", "scheme", "started", "target")

    def __init__(self, request: Any, environ: Mapping[str, Any], method: str, scheme: str, target: str) -> None:
        self.started = time.time()
        self.request = request  # what the application's callables are given
        self.environ = environ  # the request's headers and REMOTE_ADDR, under their WSGI names
        self.method, self.scheme = method, scheme
        self.target = target  # the path, percent-encoded, and the query
        self.headers: dict[str, str] = {}

    def read_headers(self, headers: Iterable[tuple[str, str]]) -> None:
        """Keeps the response's headers that matter. A repeated one has a line for each value."""
        kept: dict[str, str] = {}
        for name, value in headers:
            name = name.lower()
            if name in _RESPONSE_HEADERS:
                kept[name] = f"{kept[name]}\n{value}" if name in kept else value
        self.headers = kept

    @property
    def length(self) -> int | None:
        stated = self.headers.get("content-length", "")
        return int(stated) if stated.isdecimal() and len(stated) < 16 else None


class Recorder:
    """Nothing here raises once it is made: a fault costs an event, and never a response."""

    def __init__(self, options: Options, framework: Framework) -> None:
        self.options, self._framework = options, framework
        self.sender = Sender(options)
        self._proxies = Proxies(options.trusted_proxies) if options.trusted_proxies else None
        self._include, self._exclude = path_matcher(options.include), path_matcher(options.exclude)
        has_cookie = options.session_cookie or options.set_cookie
        self._cookie = SessionCookie(options.session_cookie or DEFAULT_NAME) if has_cookie else None
        self._beacon = beacon.Beacon()

    def answer(self, exchange: Exchange, path: str, body: bytes) -> Reply:
        """With `beacon`, the response to one of OWN_PATHS."""
        if path == beacon.SCRIPT_PATH:
            if exchange.method not in ("GET", "HEAD"):
                return Reply(405, [("allow", "GET, HEAD")])
            return Reply(200, beacon.SCRIPT_HEADERS, beacon.SCRIPT if exchange.method == "GET" else b"")
        status = 204
        try:
            environ = exchange.environ
            headers = {key[5:].lower().replace("_", "-"): environ[key] for key in environ if key.startswith("HTTP_")}
            status, event = self._beacon.receive(exchange.method, headers, body, self._client(exchange)[0])
            if event:
                exchange.scheme, _, rest = event["page"].partition("://")
                host, _, target = rest.partition("/")
                if fields := self._view(exchange, f"/{target}", event.get("referrer"), site=host):
                    self.sender.put(f'{{{fields},"source":"beacon"}}')
        except Exception:
            self._fail()
        return Reply(status, beacon.ANSWER_HEADERS)

    def new_cookie(self, exchange: Exchange) -> str | None:
        """With `set_cookie`, the Set-Cookie value for a page whose visitor has none yet."""
        cookie, headers = self._cookie, exchange.headers
        if not cookie or not headers.get("content-type", "").startswith("text/html"):
            return None
        if cookie.value(exchange.environ.get("HTTP_COOKIE", ""), headers.get("set-cookie", "")):
            return None
        if not self._counts(exchange.target) or not self._consents(exchange):
            return None
        made = cookie.new(headers.get("cache-control", ""), secure=exchange.scheme == "https")
        if made:  # The visitor is named by it from this page on, while the page does not count as one that sets it.
            exchange.environ = {**exchange.environ, "HTTP_COOKIE": made}
        return made

    def describe(self, exchange: Exchange) -> str | None:
        """The event's fields but for status and size, or None if the request does not count."""
        try:
            options = self.options
            name = self._ask("name", options.name, exchange.request) if options.name else None
            if options.beacon and not name:
                # The page may have loaded a user whom the beacon's own request will not.
                self._ask("identity", self._framework.identify, exchange.request)
                return None
            get, headers = exchange.environ.get, exchange.headers
            fields = self._view(exchange, exchange.target, get("HTTP_REFERER"), is_named=bool(name))
            if fields is None:
                return None
            fields += f',"source":"middleware","method":{quoted(exchange.method[:32])}'
            if name:
                fields += f',"name":{_own_text(name)}'
            if value := get("HTTP_SEC_PURPOSE") or get("HTTP_PURPOSE") or get("HTTP_X_PURPOSE") or get("HTTP_X_MOZ"):
                fields += f',"purpose":{quoted(value[:_MAX_HEADER])}'
            if value := get("HTTP_SEC_FETCH_DEST"):
                fields += f',"destination":{quoted(value[:_MAX_HEADER])}'
            if value := headers.get("content-type"):
                fields += f',"content_type":{quoted(value[:_MAX_HEADER])}'
            if value := headers.get("cache-control"):
                fields += f',"cache_control":{quoted(value[:_MAX_TEXT])}'
            if value := headers.get("vary"):
                fields += f',"vary":{quoted(value[:_MAX_TEXT])}'
            if "set-cookie" in headers:
                fields += ',"sets_cookie":true'
            if options.templates and (route := self._ask("template", self._framework.template, exchange.request)):
                fields += f',"template":{_own_text(route)}'
            return fields
        except Exception:
            self._fail()
            return None

    def record(self, fields: str | None, status: int, size: int) -> None:
        if fields:
            self.sender.put(f'{{{fields},"status":{status:d},"bytes":{size}}}')

    def _view(
        self, exchange: Exchange, target: str, referrer: str | None, *, is_named: bool = False, site: str = ""
    ) -> str | None:
        """Who opened which page, when and from where."""
        options, request = self.options, exchange.request
        has_rules = self._include or self._exclude
        if (has_rules and not self._counts(target, is_named)) or (options.consent and not self._consents(exchange)):
            return None
        address, host = self._client(exchange)
        host = site or host
        if not target.isascii():
            target = quote(target, _PRINTABLE, "latin-1", "replace")
        # Without a host in front, `//other.example/` would pass for a URL of that site.
        page = f"{exchange.scheme}://{host}{target}" if host else "/" + target.lstrip("/")
        if len(page) > _MAX_TEXT:
            self.sender.drop("url_too_long")
            return None
        agent = exchange.environ.get("HTTP_USER_AGENT") or "-"
        fields = (
            f'"time":{exchange.started:.6f},"page":{quoted(page)},"ip":{quoted(address or "-")},'
            f'"user_agent":{quoted(agent[:_MAX_HEADER])}{self._identity(exchange)}'
        )
        if referrer and len(referrer) <= _MAX_TEXT and not (has_rules and self._is_left_out(referrer, host)):
            referrer = referrer if referrer.isascii() else quote(referrer, _PRINTABLE, "latin-1", "replace")
            fields += f',"referrer":{quoted(referrer)}'
        if options.tier and (tier := self._ask("tier", options.tier, request)):
            if tier in ("deep", "ordinary"):
                fields += f',"tier":{quoted(tier)}'
            else:
                self.sender.warn("tier", "Foretrail's tier must be 'deep', 'ordinary' or None, not %.50r", tier)
        return fields

    def _client(self, exchange: Exchange) -> tuple[str, str]:
        """The visitor's address and the site's host. Either is empty if it is not known."""
        environ = exchange.environ
        address, host = (environ.get("REMOTE_ADDR") or "")[:64], environ.get("HTTP_HOST", "")
        if self._proxies:
            address, host = self._proxies.resolve(environ, address, host)
        return address, host if _HOST.fullmatch(host) else ""

    def _identity(self, exchange: Exchange) -> str:
        options, request = self.options, exchange.request
        user, session = self._ask("identity", self._framework.identify, request) or (None, None)
        if options.user:
            user = self._ask("user", options.user, request)
        if options.session:
            session = self._ask("session", options.session, request)
        elif self._cookie:
            sent, set_now = exchange.environ.get("HTTP_COOKIE", ""), exchange.headers.get("set-cookie", "")
            session = self._cookie.value(sent, set_now) or session
        fields = "" if user is None or user is False or user == "" else f',"user":{_own_text(user)}'
        return f'{fields},"session":"{hashed(str(session))}"' if session else fields

    def _counts(self, target: str, is_named: bool = False) -> bool:
        path = unquote(target.partition("?")[0])
        if self._exclude and self._exclude(path):
            return False
        return is_named or not self._include or bool(self._include(path))

    def _is_left_out(self, referrer: str, host: str) -> bool:
        """The service counts a step from the referrer, which would bring a page that was left out back in."""
        referring_host, _, path = (referrer.partition("://")[2] or referrer).partition("/")
        return referring_host.lower() in (host.lower(), "") and not self._counts(f"/{path}")

    def _consents(self, exchange: Exchange) -> bool:
        consent = self.options.consent
        return consent is None or bool(self._ask("consent", lambda request: bool(consent(request)), exchange.request))

    def _ask(self, what: str, function: Callable[[Any], object], request: Any) -> Any:
        try:
            return function(request)
        except Exception:
            self.sender.warn(what, "Foretrail could not get a request's %s", what, exc_info=True)
            return None

    def _fail(self) -> None:
        self.sender.drop("error")
        self.sender.warn("error", "Foretrail could not record a request", exc_info=True)


class Middleware:
    """What an application can ask of any of the middlewares."""

    def __init__(self, framework: Framework, options: Mapping[str, Any]) -> None:
        self._options = Options(**options)
        self._recorder = Recorder(self._options, framework)

    def stats(self) -> dict[str, Any]:
        """This process's events: `sent`, `queued`, and `dropped` by reason."""
        return self._recorder.sender.stats()

    def flush(self, timeout: float | None = None) -> bool:
        """Waits until nothing is queued, and tells whether that came about in time."""
        return self._recorder.sender.flush(timeout)


def _own_text(value: object) -> str:
    """The application's texts may hold lone surrogates, which JSON parsers refuse."""
    text = str(value)
    return quoted((text if text.isascii() else text.encode(errors="backslashreplace").decode())[:_MAX_TEXT])


def user_in_session(session: Any) -> object:
    """Where Flask-Login, and applications by convention, keep the user's id. Only a plain dict is surely loaded."""
    if not issubclass(type(session), dict):
        return None
    return dict.get(session, "_user_id", dict.get(session, "user_id"))


def target_of(path: str, query: str, encoding: str, raw: str = "") -> str:
    """Encodes a decoded path again, as the browser did if the server kept that as `raw`, and adds the query."""
    if raw != path or "%" in raw:
        raw = raw.partition("?")[0]
        is_same = unquote(raw, encoding) == path
        path = raw if is_same else quote(path, "/:@!$&'()*+,;=", encoding, "replace")
    if not path.startswith("/"):
        path = f"/{path}"
    return f"{path}?{query}" if query else path


def raw_uri(environ: Mapping[str, Any]) -> str:
    """WSGI has no name for it, so gunicorn has one and other servers another."""
    return environ.get("RAW_URI") or environ.get("REQUEST_URI") or ""

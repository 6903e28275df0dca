"""Turns raw requests into a clean batch. Logs, event files and HTTP all pass through here."""

import re
from collections.abc import Callable
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foretrail import records as flags
from foretrail.identity import Identity
from foretrail.pages import MAX_URL_LENGTH, clean_page, page_and_url
from foretrail.records import NO_TEXT, Batch, Kind, Records, blank_records
from foretrail_collector.bots import judge_agent
from foretrail_collector.columns import Requests, Rows, Texts
from foretrail_collector.reasons import Reason, judge_url
from foretrail_collector.referrers import Evidence, OwnHosts

MAX_SECONDS_AHEAD = 300
TIERS = {"deep": flags.DEEP, "ordinary": flags.ORDINARY}

_STATUS_REASONS = np.full(1000, Reason.ERROR, np.uint8)
_STATUS_REASONS[100:300] = Reason.NO_PAGE  # an upgrade, an empty answer or a part of a file
_STATUS_REASONS[300:400] = Reason.REDIRECT
_STATUS_REASONS[[200, 201, 202, 203, 304]] = Reason.NONE

_DROPPED = 255
_KINDS = np.full(len(Reason), _DROPPED, np.uint8)
_KINDS[Reason.NONE] = Kind.VIEW
_KINDS[[Reason.REDIRECT, Reason.ERROR]] = Kind.RESPONSE
_KINDS[Reason.PREFETCH] = Kind.PREFETCH

_PREFETCH = re.compile(r"prefetch|prerender|preview", re.IGNORECASE)


class Cleaner:
    """Keeps people's page views and the facts about pages, hashes visitors, masks secrets and counts the rest."""

    def __init__(self, identity: Identity, hosts: dict[int, Evidence] | None = None) -> None:
        self._identity = identity
        self.hosts = OwnHosts(identity, hosts)

    def clean(self, requests: Requests, *, now: float) -> Batch:
        """The records keep the order of the requests."""
        reasons, is_named = _judge(requests, now)
        kinds = _KINDS[reasons]
        rows = (kinds != _DROPPED).nonzero()[0]
        records = blank_records(len(rows))
        records["kind"] = kinds[rows]
        records["time"] = np.minimum(requests.time[rows], now)
        records["status"] = requests.status[rows]
        records["bytes"] = requests.bytes[rows]
        records["flags"] = _flags(requests, rows) | is_named[rows] * np.uint8(flags.NAMED)
        records["visitor"] = self._visitors(requests, rows)
        if requests.session:
            records["session"] = requests.session.take(rows).map(self._identity.session, np.uint64)
        texts = self._fill_texts(records, requests, rows)
        counts = enumerate(np.bincount(reasons).tolist())
        return Batch(records, texts, {Reason(reason).label: count for reason, count in counts if reason and count})

    def _visitors(self, requests: Requests, rows: Rows) -> NDArray[np.uint64]:
        visitor = self._identity.visitor
        keys = np.zeros(len(rows), np.uint64)
        if requests.user:
            keys = requests.user.take(rows).map(lambda user: visitor(user) if user else 0, np.uint64)
        if requests.session and len(left := (keys == 0).nonzero()[0]):
            keys[left] = requests.session.take(rows[left]).map(self._identity.session, np.uint64)
        if requests.ip and len(left := (keys == 0).nonzero()[0]):
            rows = rows[left]
            agents = requests.user_agent.at(rows) if requests.user_agent else repeat("")
            clients = list(zip(requests.ip.at(rows), agents, strict=False))
            hashed = {client: visitor(None, None, *client) for client in set(clients)}
            keys[left] = np.fromiter(map(hashed.__getitem__, clients), np.uint64, len(clients))
        return keys

    def _fill_texts(self, records: Records, requests: Requests, rows: Rows) -> list[str]:
        places = {"": NO_TEXT}

        def place(text: str) -> int:
            return places.setdefault(text, len(places) - 1)

        is_named = records["flags"] & flags.NAMED != 0
        unnamed = (~is_named).nonzero()[0]
        urls = requests.page.take(rows[unnamed])
        cleaned = [page_and_url(url) for url in urls.values]
        records["page"][unnamed] = np.array([place(page) for page, _ in cleaned], np.int32)[urls.codes]
        fetched = [NO_TEXT if url == page else place(url) for page, url in cleaned]
        records["url"][unnamed] = np.array(fetched, np.int32)[urls.codes]
        if requests.name:
            names = requests.name.take(rows[is_named])
            records["page"][is_named] = names.map(lambda name: place(clean_page(name)), np.int32)

        # A key event's source is the step before it, not the URL at which it happened.
        views = ((records["kind"] == Kind.VIEW) & ~is_named).nonzero()[0]
        if requests.referrer and len(views):
            pages = Texts(list(places)[1:], records["page"]).at(views)
            sources = self._sources(records["visitor"][views].tolist(), pages, requests, rows[views])
            records["referrer"][views] = [place(source) for source in sources]
        return list(places)[1:]

    def _sources(self, visitors: list[int], pages: list[str], requests: Requests, rows: Rows) -> list[str]:
        assert requests.referrer
        hosts = requests.page.take(rows).map(self.hosts.host, np.uint64).tolist()
        referrers = requests.referrer.take(rows)
        distinct = [self.hosts.source(referrer) for referrer in referrers.values]
        sources = map(distinct.__getitem__, referrers.codes.tolist())
        return self.hosts.sources(zip(visitors, hosts, pages, sources, strict=True))


def _judge(requests: Requests, now: float) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """Each request's first reason not to be a view, and whether it is a key event."""
    reasons = (requests.time > now + MAX_SECONDS_AHEAD) * np.uint8(Reason.FUTURE_TIME)

    def rule(column: Texts | None, judge: Callable[[str], Any], among: NDArray[np.bool_] | bool = True) -> None:
        if column:
            rows = ((reasons == 0) & among).nonzero()[0]
            reasons[rows] = column.take(rows).map(judge, np.uint8)

    nowhere = np.zeros(len(requests), bool)
    is_prefetch = requests.purpose.map(_PREFETCH.search, bool) if requests.purpose else nowhere
    is_named = nowhere
    if requests.name:
        # A key event counts whatever its method and URL, and a form that worked often answers with a redirect.
        is_named = requests.name.map(str.strip, bool) & ~is_prefetch & (requests.status < 400)
    is_page = ~is_named
    rule(requests.user_agent, judge_agent)
    rule(requests.method, lambda method: Reason.NONE if method.upper() in ("GET", "") else Reason.NOT_GET, is_page)
    rule(requests.page, judge_url, is_page)
    rule(requests.name, lambda name: Reason.URL_TOO_LONG if len(name) > MAX_URL_LENGTH else Reason.NONE, is_named)
    rows = ((reasons == 0) & is_page).nonzero()[0]
    reasons[rows] = _STATUS_REASONS[requests.status[rows]]
    reasons[(reasons == 0) & is_prefetch] = Reason.PREFETCH
    return reasons, is_named


def _flags(requests: Requests, rows: Rows) -> NDArray[np.uint8]:
    bits = np.zeros(len(rows), np.uint8)
    for column, judge in ((requests.tier, _tier), (requests.cache_control, _cacheability), (requests.vary, _variance)):
        if column:
            bits |= column.map(judge, np.uint8)[rows]
    if requests.sets_cookie is not None:
        bits[requests.sets_cookie[rows]] |= flags.SETS_COOKIE
    return bits


def _tier(tier: str) -> int:
    return TIERS.get(tier.lower(), 0)


def _cacheability(cache_control: str) -> int:
    directives = _header_words(cache_control)
    if "no-store" in directives:
        return flags.PRIVATE | flags.NO_STORE
    return flags.PRIVATE if "private" in directives else 0


def _variance(vary: str) -> int:
    return flags.VARIES_BY_COOKIE if _header_words(vary) & {"cookie", "*"} else 0


def _header_words(header: str) -> set[str]:
    return set(re.split(r"[\s,;=]+", header.lower()))

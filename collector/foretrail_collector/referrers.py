"""Works out which referrers are pages of this site, when nothing names the site's host."""

import threading
from collections.abc import Iterable
from zlib import crc32

import msgspec

from foretrail.identity import Identity
from foretrail.pages import clean_page, split_origin
from foretrail_collector.reasons import judge_url

_MAX_VISITORS = 50_000
_MAX_HOSTS = 10_000
_MAX_SAVED_HOSTS = 50
_PAGES_OF_ANY_SITE = frozenset({"/", "/search", "/search/", "/index.html", "/index.php"})


class Evidence(msgspec.Struct, array_like=True):
    """What is known of one referring host."""

    referrals: int = 0
    matches: int = 0  # referrals that named the page which that visitor had just opened here
    first_match: int = 0  # a checksum of that page
    is_varied: bool = False

    @property
    def is_ours(self) -> bool:
        return self.is_varied and self.matches * 5 >= self.referrals


class OwnHosts:
    """A host is this site's when its referrers keep naming the page that the same visitor has just opened here.

    That takes two different pages, not counting those that any site has, and a fifth of the host's referrals,
    so that a few forged headers do not make a search engine ours. Views are taken one by one, so the outcome
    does not depend on how they were batched.
    """

    def __init__(self, identity: Identity, known: dict[int, Evidence] | None = None) -> None:
        self._identity = identity
        self._hosts = dict(known or {})  # by keyed hash, since a host can be an address
        self._last_pages: dict[int, str] = {}
        self._lock = threading.Lock()

    def host(self, url: str) -> int:
        """The key of a URL's host, whatever its scheme and `www.`, or zero if it names none."""
        if not (origin := split_origin(url)[0]):
            return 0
        name = origin.lower().partition("://")[2].removeprefix("www.").removesuffix(":80").removesuffix(":443")
        return self._identity.key("host", name)

    def source(self, referrer: str) -> tuple[int, str]:
        """A referrer's host and page. The page is "" where it could not be a step's source on any site."""
        if referrer.startswith("//"):
            referrer = "https:" + referrer
        if referrer in ("", "-") or judge_url(referrer):
            return 0, ""
        host = self.host(referrer)
        return host, clean_page(referrer) if host or referrer.startswith("/") else ""

    def sources(self, views: Iterable[tuple[int, int, str, tuple[int, str]]]) -> list[str]:
        """For each view's visitor, host, page and `source`, the referring page if it is ours, else ""."""
        found = []
        with self._lock:
            last_pages = self._last_pages
            for visitor, own_host, page, (host, source) in views:
                if host and host != own_host:
                    matches = source != page and source == last_pages.get(visitor)
                    source = source if self._weigh(host, source if matches else "") else ""
                found.append(source)
                if len(last_pages) >= _MAX_VISITORS:
                    last_pages.clear()
                last_pages[visitor] = page
        return found

    def known(self) -> dict[int, Evidence]:
        """The evidence worth keeping over a restart."""
        matched = [(host, evidence) for host, evidence in self._hosts.items() if evidence.matches]
        return dict(sorted(matched, key=lambda entry: -entry[1].matches)[:_MAX_SAVED_HOSTS])

    def _weigh(self, host: int, matched_page: str) -> bool:
        if (evidence := self._hosts.get(host)) is None:
            if len(self._hosts) >= _MAX_HOSTS:
                self._hosts = self.known()
            evidence = self._hosts[host] = Evidence()
        evidence.referrals += 1
        if matched_page and matched_page.partition("?")[0] not in _PAGES_OF_ANY_SITE:
            evidence.matches += 1
            if not evidence.is_varied:
                checksum = crc32(matched_page.encode())
                evidence.first_match = evidence.first_match or checksum
                evidence.is_varied = checksum != evidence.first_match
        return evidence.is_ours

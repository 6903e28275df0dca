"""Tells this site's requests from those of other sites in the same log."""

import logging
import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from foretrail.pages import split_origin
from foretrail_collector.columns import Texts

_NAME = re.compile(r"^[^\[:]*[a-z][^:]*$")

logger = logging.getLogger(__name__)


@lru_cache(maxsize=1024)
def site_name(host: str) -> str:
    """A host, or a URL's, whatever its letter case, port and `www.`."""
    host = split_origin(host)[0].partition("://")[2] or host
    return re.sub(r":\d*$", "", host.strip().lower().rpartition("@")[2]).removeprefix("www.").strip("-._/")


def site_of_url(url: str) -> str:
    return site_name(origin) if (origin := split_origin(url)[0]) else ""


class BusiestHost:
    """Without a setting, the site is the host with the most page views in the first piece that has any.

    It stays so, or two sites' pages would mix. Scanners ask by address, so an address is never chosen.
    """

    def __init__(self, chosen: list[str]) -> None:
        self._chosen = chosen
        self._has_said = False

    def choose(self, hosts: Texts, is_view: NDArray[np.bool_]) -> Sequence[str]:
        seen = np.bincount(hosts.codes[is_view], minlength=len(hosts.values)).tolist()
        named = [(-count, host) for host, count in zip(hosts.values, seen, strict=True) if count and _NAME.search(host)]
        if not self._chosen and named:
            self._chosen.append(min(named)[1])
        if not self._chosen:
            return []
        [chosen] = self._chosen
        others = [host for host, count in zip(hosts.values, seen, strict=True) if count and host not in ("", chosen)]
        if others and not self._has_said:
            self._has_said = True
            logger.warning("Reading the site %a, and not %a or others: --site-host chooses", chosen, min(others))
        return [chosen]

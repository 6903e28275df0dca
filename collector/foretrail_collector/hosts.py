"""Tells this site's requests from those of other sites in the same log."""

import logging
import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from foretrail.pages import split_origin
from foretrail_collector.columns import Texts

SETTLED_VIEWS = 100
_MAX_HOSTS = 100

logger = logging.getLogger(__name__)


@lru_cache(maxsize=1024)
def site_name(host: str) -> str:
    """A host, or a URL's, whatever its letter case, port and `www.`."""
    host = split_origin(host)[0].partition("://")[2] or host
    return re.sub(r":\d*$", "", host.strip().lower().rpartition("@")[2]).removeprefix("www.").strip("-._/")


def site_of_url(url: str) -> str:
    return site_name(origin) if (origin := split_origin(url)[0]) else ""


class BusiestHost:
    """Without a setting, the site is the host with the most page views at the start."""

    def __init__(self, views: dict[str, int]) -> None:
        self._views = views
        self._has_said = False

    def choose(self, hosts: Texts, is_view: NDArray[np.bool_]) -> Sequence[str]:
        views = self._views
        seen = np.bincount(hosts.codes[is_view], minlength=len(hosts.values)).tolist()
        if max(views.values(), default=0) < SETTLED_VIEWS:
            for host, count in zip(hosts.values, seen, strict=True):
                if host and count:
                    views[host] = views.get(host, 0) + count
            for host in sorted(views, key=views.__getitem__, reverse=True)[_MAX_HOSTS:]:
                del views[host]
        chosen = max(sorted(views), key=views.__getitem__, default="")
        others = [host for host, count in zip(hosts.values, seen, strict=True) if count and host not in ("", chosen)]
        if others and not self._has_said:
            self._has_said = True
            logger.warning("Reading the site %a, and not %a or others: --site-host chooses", chosen, min(others))
        return [chosen]

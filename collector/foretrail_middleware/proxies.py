"""Finds the client and the site's name behind the proxies that the application trusts."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from ipaddress import ip_address, ip_network

from foretrail_middleware.options import listed

UNIX_SOCKET = "unix"

_MAX_HOPS = 16
_MAX_ADDRESS = 64
_WITH_PORT = re.compile(r"\[(.+)\](?::\d+)?|([\d.]+):\d+")


class Proxies:
    def __init__(self, trusted: str | Sequence[str]) -> None:
        names = [name.strip() for each in listed(trusted) for name in each.split(",")]
        self._trusts_socket = UNIX_SOCKET in names
        try:
            self._networks = [ip_network(name, strict=False) for name in names if name != UNIX_SOCKET]
        except ValueError as error:
            raise ValueError(f"Foretrail's trusted_proxies: {error}") from None
        self._judge = lru_cache(maxsize=4096)(self._address_and_trust)

    def resolve(self, peer: str, host: str, forwarded_for: str, forwarded_host: str) -> tuple[str, str]:
        """The client's address, and the host that it asked for."""
        if not (self._judge(peer)[1] if peer else self._trusts_socket):
            return peer, host
        # Each proxy appends its peer, so all that stands left of the first stranger is the stranger's own claim.
        for hop in forwarded_for.split(",")[: -_MAX_HOPS - 1 : -1]:
            address, is_trusted = self._judge(hop.strip()[:_MAX_ADDRESS])
            peer = address or peer
            if not is_trusted:
                break
        return peer, forwarded_host.rpartition(",")[2].strip() or host

    def _address_and_trust(self, text: str) -> tuple[str, bool]:
        with_port = _WITH_PORT.fullmatch(text)
        try:
            address = ip_address(with_port[1] or with_port[2] if with_port else text)
        except ValueError:
            return "", False
        address = getattr(address, "ipv4_mapped", None) or address
        return str(address), any(address in network for network in self._networks)

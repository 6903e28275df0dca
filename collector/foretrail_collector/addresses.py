"""Finds the client's address behind proxies."""

import re
from collections.abc import Iterable
from functools import lru_cache
from ipaddress import ip_address, ip_network

from foretrail.errors import InputError

_WITH_PORT = re.compile(r"\[([^\]]+)\](?::\d+)?|([0-9.]+):\d+")
_MAX_HOPS = 20


class Proxies:
    def __init__(self, networks: Iterable[str]) -> None:
        try:
            self._networks = [ip_network(network, strict=False) for network in networks]
        except ValueError as error:
            raise InputError(f"trusted_proxies takes addresses and networks: {error}") from None
        self._trusts = lru_cache(maxsize=4096)(self._is_trusted)

    def client(self, peer: str, forwarded: str) -> str:
        """The last address before the trusted ones. Those further left are whatever the client chose to send."""
        for hop in reversed(forwarded.split(",")[-_MAX_HOPS:]):
            hop = hop.strip(' +"')
            if hop in ("", "-", "unknown") or (peer and not self._trusts(peer)):
                break
            peer = match[1] or match[2] if (match := _WITH_PORT.fullmatch(hop)) else hop
        return peer

    def _is_trusted(self, text: str) -> bool:
        try:
            address = ip_address(text)
        except ValueError:
            return text == "unix:"  # how nginx names a peer on a socket file
        address = getattr(address, "ipv4_mapped", None) or address
        return any(address in network for network in self._networks)

"""What a site may say about how its requests are read and cleaned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

SOURCES = ("log", "middleware", "beacon")  # each knows more than the one before
PRIVATE_NETWORKS = ("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "::1/128", "fc00::/7")


@dataclass(frozen=True, kw_only=True)
class Rules:
    log_format: str | None = None
    """The server's own `log_format` or `LogFormat` string."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """An event file's column for a field, such as {"page": "Landing URL"}."""
    site_hosts: Sequence[str] = ()
    trusted_proxies: Sequence[str] = PRIVATE_NETWORKS
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    keep: Sequence[str] = ()
    """Reasons to overrule, each as REASON or REASON:PATTERN."""
    templates: Sequence[str] = ()
    views_from: str | None = None

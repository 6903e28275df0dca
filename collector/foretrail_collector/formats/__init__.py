"""The kinds of file that can be read. Each turns whole lines into the same columns."""

import re

from foretrail_collector.formats.access_log import AccessLog
from foretrail_collector.formats.aws import LoadBalancerLog
from foretrail_collector.formats.custom_log import CustomLog
from foretrail_collector.formats.delimited import Delimited
from foretrail_collector.formats.haproxy import HaproxyLog
from foretrail_collector.formats.json_lines import JsonLines
from foretrail_collector.formats.json_log import JsonLog
from foretrail_collector.formats.parsing import Format
from foretrail_collector.formats.w3c import W3cLog
from foretrail_collector.rules import Rules

_JSON_LINE = re.compile(rb'^[ \t]*\{[ \t]*"', re.MULTILINE)


def recognise(sample: bytes, rules: Rules) -> Format | None:
    """The format of a file that starts like this, if any of these lines tells."""
    if not rules.log_format:
        return _recognise_log(sample, rules) or _recognise_events(sample, rules)
    custom = CustomLog(rules.log_format)
    # Event files may be read beside the logs that the format is for.
    if len(custom.parse(sample, 1, 0).requests) or _recognise_log(sample, rules):
        return custom
    return _recognise_events(sample, rules) or custom


def _recognise_log(sample: bytes, rules: Rules) -> Format | None:
    if not _JSON_LINE.match(sample.lstrip()):
        if W3cLog.occurs_in(sample):
            return W3cLog(sample)
        if AccessLog.occurs_in(sample):
            return AccessLog(sample)
        if LoadBalancerLog.occurs_in(sample):
            return LoadBalancerLog()
        if HaproxyLog.occurs_in(sample):
            return HaproxyLog(sample)
    log = JsonLog(sample, rules.columns)
    if log.holds_requests():
        return log
    if not log.holds_messages():
        return None
    # Traefik can write its own messages in JSON and its access log in the common format, to one stream.
    return AccessLog(sample) if AccessLog.occurs_in(sample) else log


def _recognise_events(sample: bytes, rules: Rules) -> Format | None:
    if not _JSON_LINE.match(sample.lstrip()) and (delimited := Delimited.from_header(sample, rules.columns)):
        return delimited
    return JsonLines(sample, rules.columns) if _JSON_LINE.search(sample) else None

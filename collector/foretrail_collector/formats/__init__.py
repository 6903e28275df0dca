"""The kinds of file that can be read. Each turns whole lines into the same columns."""

import re

from foretrail.errors import InputError
from foretrail_collector.formats.access_log import AccessLog
from foretrail_collector.formats.delimited import Delimited
from foretrail_collector.formats.json_lines import JsonLines
from foretrail_collector.formats.parsing import Format

_JSON_LINE = re.compile(rb'^[ \t]*\{[ \t]*"', re.MULTILINE)


def recognise(sample: bytes) -> Format:
    """The format of a file that starts like this. A log is the last resort, since any of its lines may be damaged."""
    if re.match(rb"\s*\[\s*\{", sample):
        raise InputError("it is a JSON array: make it JSON Lines with jq -c '.[]'")
    if not _JSON_LINE.match(sample.lstrip()):
        if AccessLog.occurs_in(sample):
            return AccessLog()
        if delimited := Delimited.from_header(sample):
            return delimited
    return JsonLines() if _JSON_LINE.search(sample) else AccessLog()

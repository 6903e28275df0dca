"""Neither program is run. Each configuration's own expression makes the payload that its documentation describes."""

import json
import re
from datetime import datetime
from pathlib import Path

import pytest
import yaml

from foretrail.identity import Identity
from foretrail_collector.posted import PostedEvents

DEPLOY = Path(__file__).parents[3] / "services" / "deploy"
LINE = '10.0.0.1 - - [14/Nov/2023:23:13:20 +0100] "GET /a HTTP/1.1" 200 - "-" "Mozilla/5.0 Firefox/128.0" "192.0.2.1"'
BAD = ["junk", LINE[:60], LINE.replace(" 200 ", " 000 "), LINE.replace("GET /a HTTP/1.1", "-")]


def fluent_bit(line):
    parser = yaml.safe_load((DEPLOY / "fluent-bit.yaml").read_text())["parsers"][0]
    match = re.match(parser["regex"].replace("(?<", "(?P<"), line)
    return match and {name: value for name, value in match.groupdict().items() if value}


def vector(line):
    program = yaml.safe_load((DEPLOY / "vector.yaml").read_text())["transforms"]["events"]["source"]
    match, dropped = re.match(re.search(r"r'(.*)'", program)[1], line), re.findall(r"del\(\.(\w+)\)", program)
    return match and {name: value for name, value in match.groupdict().items() if value != "-" or name not in dropped}


@pytest.mark.parametrize("ship", [fluent_bit, vector])
def test_good_lines_arrive_and_bad_ones_stay_behind(ship):
    events = list(filter(None, map(ship, [LINE, *BAD, LINE.replace("192.0.2.1", "192.0.2.2")])))
    for event in events:
        event |= {"source": "log", "time": datetime.strptime(event["time"], "%d/%b/%Y:%H:%M:%S %z").timestamp()}
    batch = PostedEvents(Identity()).decode("\n".join(map(json.dumps, events)).encode(), now=1_700_000_100)
    assert [(batch.texts[row["page"]], row["time"]) for row in batch.records] == [("/a", 1_700_000_000)] * 2
    assert len(set(batch.records["visitor"])) == 2

import gzip
import random

from foretrail.identity import Identity
from foretrail_collector.files import read_files
from foretrail_collector.ordering import Pile
from tests.collector.traffic import as_log, person, read_log
from tests.services.running import BROWSER, log_line

START = 1_700_000_000


def views_in(*paths):
    batches = list(read_files([str(path) for path in paths], Identity(), now=START + 10**6))
    return [(record["time"], batch.texts[record["page"]]) for batch in batches for record in batch.records]


def test_several_files_are_merged_in_time_order(tmp_path):
    chance, lines = random.Random(0), [[], [], []]
    for second in range(3000):
        chance.choice(lines).append(log_line(f"192.0.2.{second % 200}", START + second, f"/p{second}"))
    paths = [tmp_path / name for name in ("a.log", "b.log", "c.log.gz")]
    for path, part in zip(paths, lines, strict=True):
        text = "".join(part).encode()
        path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    assert views_in(*paths) == [(START + second, f"/p{second}") for second in range(3000)]


def test_apaches_escaped_quotes_and_backslashes_do_not_shift_the_fields(tmp_path):
    lines = [
        log_line("192.0.2.1", START, r"/say\"hi\""),
        log_line("192.0.2.1", START + 1, "/b").replace(BROWSER, BROWSER + r" \\"),
        log_line("192.0.2.1", START + 2, "/c").replace(BROWSER, r"\"" + BROWSER + r"\\\""),
    ]
    (tmp_path / "a.log").write_text("".join(lines))
    assert [page for _, page in views_in(tmp_path / "a.log")] == ["/say%22hi%22", "/b", "/c"]


def test_the_forwarded_address_and_the_host_are_found_among_trailing_fields(tmp_path):
    lines = [
        log_line("10.0.0.5", START + n, f"/{host}").rstrip() + f' 0.012 "203.0.113.{n}, 10.0.0.9" "{host}.example"\n'
        for n, host in enumerate(["shop", "blog", "shop"])
    ]
    batch = Pile(read_log(tmp_path, "".join(lines))).joined()
    assert (batch.texts, batch.skipped, len(set(batch.records["visitor"]))) == (["/shop"], {"other_host": 1}, 2)


def test_a_sites_very_first_referral_counts(tmp_path):
    batch = Pile(read_log(tmp_path, as_log(person("192.0.2.1", 0, ["/", "/a"])))).joined()
    assert batch.records["referrer"].tolist() == [-1, batch.texts.index("/")]

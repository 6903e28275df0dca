"""Follows each client through its requests, and holds its views back while it is in doubt.

The softer rules compare a client with the site's other visitors, so they apply only once enough people have been seen
to load assets or follow links. A client with a user id is never doubted.
"""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from foretrail.records import Batch, blank_records
from foretrail_collector.behaviour.memory import Client, Memory
from foretrail_collector.behaviour.signs import LOADED_ASSET, MISSED, PROBED, READ_ROBOTS, VIEW
from foretrail_collector.ordering import Pile
from foretrail_collector.reasons import Reason

HOLD_SECONDS = 20 * 60
IDLE_SECONDS = 30 * 60
INSTANT_SECONDS = 1.0  # nobody reads a page and clicks within this; logs have whole seconds
DOUBTFUL_JUMPS, CRAWLING_JUMPS = 3, 20
REDEEMING_CLICKS = 3
SCANNING_MISSES = 10
MONITORING_BEATS = 4
MAX_HELD = 50_000
REASONS = (Reason.CRAWLER, Reason.SCANNER, Reason.MONITOR, Reason.NO_ASSETS, Reason.FETCH)

_WANDERER = 255  # a crawler, if the source shows links
_HELD = 254


class Doings(NamedTuple):
    """Views and signs in the order of their requests."""

    client: NDArray[np.uint64]
    time: NDArray[np.float64]
    sign: NDArray[np.uint8]
    row: NDArray[np.intp]  # a view's, in the batch


class Screen:
    """A log's screen may hold views back. Any other answers at once, and does not miss assets."""

    def __init__(self, memory: Memory, overruled: Collection[Reason], *, is_log: bool) -> None:
        self.held = Batch(blank_records(0), [])
        self.is_sampling = False
        """Set at the start of a file. Everything is then held until its people are known, or until `release`."""
        self._memory, self._overruled, self._is_log = memory, overruled, is_log
        self._waiting: defaultdict[int, list[int]] = defaultdict(list)
        self._times: list[float] = []
        self._verdicts: dict[int, int] = {}
        self._linked: list[tuple[NDArray[np.int64], NDArray[np.intp]]] = []  # the pages and rows that have a referrer
        self._is_open = False  # the verdicts so far are on `held`, and not yet applied

    def sift(self, batch: Batch, doings: Doings) -> Batch:
        """The records that may go on, with any that were held. The others are counted or held."""
        first = len(self.held)
        batch = self._begin(Pile([self.held, batch]).joined() if first or self.held.skipped else batch)
        checksums = np.array([*(crc32(text.encode(errors="replace")) or 1 for text in batch.texts), 0])
        rows = doings.row + first
        pages, sources = (checksums[np.append(batch.records[name], -1)[rows]] for name in ("page", "referrer"))
        clients = self._memory.clients
        for key, time, sign, row, page, source in zip(
            *(column.tolist() for column in (doings.client, doings.time, doings.sign, rows, pages, sources)),
            strict=True,
        ):
            if (client := clients.get(key)) is None:
                client = clients[key] = Client()
            elif time - client.time > IDLE_SECONDS:
                client.jumps = client.misses = client.clicks = 0
                if client.verdict != Reason.CRAWLER:  # which reads robots.txt about once a day
                    client.verdict = 0
            if time > client.time:
                client.time = time
            if sign == VIEW:
                self._see_view(key, client, time, row, page, source)
            else:
                self._see_sign(key, client, time, sign)
        self._linked.append((pages[sources != 0], rows[sources != 0]))
        if self.is_sampling and not self._memory.shows_links and len(batch) < MAX_HELD:
            self.held, self._is_open = batch, True
            return Batch(blank_records(0), [])
        # One wild time moves no median.
        now = float(np.median(doings.time[-9:])) if len(doings.time) else -np.inf
        return self._finish(batch, now)

    def release(self, now: float) -> Batch:
        """Settles the views whose clients have had their time to prove themselves."""
        return self._finish(self._begin(self.held), now)

    def _begin(self, batch: Batch) -> Batch:
        self._times = batch.records["time"].tolist()
        if not self._is_open:
            self._verdicts, self._waiting, self._linked = {}, defaultdict(list), []
            for row, key in enumerate(self.held.records["visitor"].tolist()):
                self._waiting[key].append(row)
        return batch

    def _see_sign(self, key: int, client: Client, time: float, sign: int) -> None:
        if sign == LOADED_ASSET and not client.loads_assets:
            self._memory.everyone.with_assets += bool(client.page)
            self._memory.readers.with_assets += client.follows_links
            self._vouch(key, client, time)
            client.loads_assets = True
        elif sign == READ_ROBOTS and time - client.viewed > IDLE_SECONDS:  # some browser add-ons do, after a page
            self._condemn(key, client, time, Reason.CRAWLER)
        elif sign in (MISSED, PROBED):
            client.misses += 1 if sign == MISSED else SCANNING_MISSES // 2
            if client.misses >= SCANNING_MISSES:
                self._condemn(key, client, time, Reason.SCANNER)

    def _see_view(self, key: int, client: Client, time: float, row: int, page: int, source: int) -> None:
        if not client.page:
            self._memory.everyone.add(with_assets=client.loads_assets)
        gap, is_again = time - client.viewed, page == client.latest_page
        is_even = is_again and gap > INSTANT_SECONDS and abs(gap - client.gap) <= max(1.0, gap / 20)
        client.beats = client.beats + 1 if is_even else 0
        client.latest_page, client.viewed, client.gap = page, time, gap
        is_linked = source != 0 and source != page and source in (client.page, client.other_page)
        is_instant = is_linked and time - client.arrived <= INSTANT_SECONDS
        client.repeats = client.repeats + 1 if is_again else 0
        if source and not is_again:
            self._note_link(source, page, is_instant and source == client.page)
        elif source and source != page:  # asked for again from the same page: the first time was a poll too
            self._note_link(source, page, 1 + (client.repeats == 1))
        if is_instant and source == client.page:
            client.other_page = page
        elif page != client.page:
            client.page, client.other_page, client.arrived = page, source if is_linked else client.page, time
        if is_linked and not is_instant and not is_again:
            self._see_click(key, client, time)
        elif not is_again and not (is_instant and self._memory.is_fetched(page)):
            client.clicks, client.jumps = 0, client.jumps + 1
            if client.jumps >= CRAWLING_JUMPS and not client.verdict:
                self._condemn(key, client, time, _WANDERER)
        if client.verdict:
            self._verdicts[row] = client.verdict
        elif client.beats >= MONITORING_BEATS:
            self._verdicts[row] = Reason.MONITOR
        elif client.jumps >= DOUBTFUL_JUMPS or not (client.loads_assets or client.follows_links):
            self._waiting[key].append(row)

    def _note_link(self, source: int, page: int, scripted: int) -> None:
        pages = self._memory.pages
        if source in pages:
            pages[source][1] = 0  # it leads somewhere, so it is a page
        if scripted or page in pages:
            counts = pages.setdefault(page, [0, 0])
            counts[0], counts[1] = counts[0] + 1, counts[1] + scripted

    def _see_click(self, key: int, client: Client, time: float) -> None:
        client.clicks, client.jumps = client.clicks + 1, 0
        if client.clicks >= REDEEMING_CLICKS:  # a person may share an address and a user agent with a program
            client.verdict = client.misses = 0
        if key in self._waiting:
            self._vouch(key, client, time)
        if not client.follows_links and not client.verdict:
            client.follows_links = True
            self._memory.readers.add(with_assets=client.loads_assets)

    def _vouch(self, key: int, client: Client, time: float) -> None:
        """A proof counts for the views shortly before it."""
        rows = self._take_recent(key, client, time)
        if client.jumps >= DOUBTFUL_JUMPS:
            self._waiting[key] = rows

    def _condemn(self, key: int, client: Client, time: float, verdict: int) -> None:
        if verdict not in self._overruled:
            client.verdict, client.clicks = verdict, 0
            self._verdicts.update(dict.fromkeys(self._take_recent(key, client, time), verdict))

    def _take_recent(self, key: int, client: Client, time: float) -> list[int]:
        rows = self._waiting.pop(key, [])
        if not rows or min(map(self._times.__getitem__, rows)) >= time - HOLD_SECONDS:
            return rows
        if not (client.loads_assets or client.follows_links):
            self._verdicts.update({row: Reason.NO_ASSETS for row in rows if self._times[row] < time - HOLD_SECONDS})
        return [row for row in rows if self._times[row] >= time - HOLD_SECONDS]

    def _find_fetches(self, pages: NDArray[np.int64], rows: NDArray[np.intp]) -> None:
        if fetched := [page for page in set(pages.tolist()) if self._memory.is_fetched(page)]:
            self._verdicts.update(dict.fromkeys(rows[np.isin(pages, fetched)].tolist(), Reason.FETCH))

    def _finish(self, batch: Batch, now: float) -> Batch:
        memory, self.is_sampling, self._is_open = self._memory, False, False
        for pages, linked in self._linked if memory.shows_links else ():
            self._find_fetches(pages, linked)
        misses_assets = self._is_log and memory.shows_assets and Reason.NO_ASSETS not in self._overruled
        if self._is_log and sum(map(len, self._waiting.values())) > MAX_HELD:
            times = sorted(self._times[row] for rows in self._waiting.values() for row in rows)
            now = max(now, times[-MAX_HELD] + HOLD_SECONDS)
        for key, rows in self._waiting.items() if self._is_log and (misses_assets or memory.shows_links) else ():
            client = memory.clients.get(key) or Client()
            is_unproven = misses_assets and not (client.loads_assets or client.follows_links)
            if is_unproven or (memory.shows_links and client.jumps >= DOUBTFUL_JUMPS):
                for row in rows:
                    is_due = self._times[row] <= now - HOLD_SECONDS
                    self._verdicts.setdefault(row, is_unproven * Reason.NO_ASSETS if is_due else _HELD)
        memory.trim(100_000 if self._is_log else 20_000)

        applied = np.arange(256, dtype=np.uint8)
        applied[_WANDERER] = Reason.CRAWLER * (memory.shows_links and Reason.CRAWLER not in self._overruled)
        applied[Reason.MONITOR] *= memory.shows_people
        applied[Reason.NO_ASSETS] *= misses_assets
        applied[list(self._overruled)] = Reason.NONE
        verdicts = np.zeros(len(batch), np.uint8)
        verdicts[list(self._verdicts)] = applied[list(self._verdicts.values())]
        self.held = batch.take(verdicts == _HELD)
        if not verdicts.any():
            return batch
        kept = batch.take(verdicts == Reason.NONE)
        counts = {reason.label: int(np.count_nonzero(verdicts == reason)) for reason in REASONS}
        kept.skipped = batch.skipped | {label: n + batch.skipped.get(label, 0) for label, n in counts.items() if n}
        return kept

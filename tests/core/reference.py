"""Slow, obvious versions of what the engine does, and seeded simulated traffic to compare them on."""

import random
from collections import Counter, defaultdict
from typing import NamedTuple

from foretrail import Event

START = 1_700_000_000


def simulate(seed, count, *, users=8, pages=7, untidy=True):
    """Walks with pauses of seconds to days; if untidy, also reloads, referrers, session ids, tiers and late events."""
    chance, time, events = random.Random(seed), START, []
    for _ in range(count):
        time += chance.choices([0, 7, 200, 1800, 1801, 90_000], [20, 120, 30, 1, 3, 1])[0]
        user = chance.randrange(users)
        event = Event(time, f"/p{int(pages * chance.random() ** 2)}", f"u{user}")
        if untidy:
            event = event._replace(
                time=time - chance.choices([0, 100, 100_000], [30, 2, 1])[0],
                session=chance.choice(["a", "a", "b", "c", None]) if user % 3 == 0 else None,
                referrer=f"/p{chance.randrange(pages)}" if chance.random() < 0.2 else None,
                tier=chance.choice(["deep", "ordinary", None]) if user % 4 == 1 else None,
            )
        events.append(event)
    return events


class Move(NamedTuple):
    event: Event
    session: int
    first: bool
    deep: bool
    path: tuple  # the pages that led here, oldest first, ending with this one


class Visitor:
    def __init__(self):
        self.last = None
        self.sessions = self.session = 0
        self.ids = {}
        self.moves = []

    def is_deep(self, session):
        return self.last.tier == "deep" if self.last.tier else session >= 3

    def see(self, event):
        if self.last and event.time < self.last.time:
            return None
        idle = not self.last or event.time - self.last.time > 1800
        other_id = event.session and self.session in self.ids.values()
        first = event.session not in self.ids and bool(idle or other_id)
        if first:
            self.session = self.sessions = self.sessions + 1
        if event.session:
            self.session = self.ids.setdefault(event.session, self.session)
        self.last = event
        paths = [move.path for move in self.moves if move.session == self.session]
        if paths and paths[-1][-1] == event.page:
            return None
        before = paths[-1] if paths else ()
        if event.referrer and event.referrer != event.page:
            before = next((path for path in reversed(paths) if path[-1] == event.referrer), (event.referrer,))
        self.moves.append(Move(event, self.session, first, self.is_deep(self.session), (*before, event.page)))
        return self.moves[-1]


class Site:
    def __init__(self, events):
        self.visitors = defaultdict(Visitor)
        self.moves = [move for event in events if (move := self.visitors[event.user].see(event))]
        self.now = max(event.time for event in events)
        self.audience = defaultdict(set)
        for event in events:
            self.audience[event.page].add(event.user)

    def paths(self, length, seconds):
        recent = (move.path for move in self.moves if move.event.time > self.now - seconds)
        return Counter(path[-length:] for path in recent if len(path) >= length)

    def row(self, deep, source, alpha):
        """A row of P. The source None gives λ."""
        for tier in (deep, not deep):
            counts = Counter()
            for move in self.moves:
                if move.deep == tier and (move.path[-2:-1] == (source,) if source else move.first):
                    counts[move.event.page] += alpha ** (self.now // 86400 - move.event.time // 86400)
            if counts.total():
                return {page: count / counts.total() for page, count in counts.items()}
        return {}

    def updm(self, user, settings):
        visitor = self.visitors[user]
        over = self.now - visitor.last.time > 1800 and visitor.session not in visitor.ids.values()
        session = visitor.sessions + 1 if over else visitor.session
        deep = visitor.is_deep(session)
        trail = next((move.path for move in reversed(visitor.moves) if move.session == session), ())[::-1]
        scores, recent = Counter(), trail[: settings.order]
        for back, page in enumerate(recent):
            reached = {page: 0.5**back / sum(0.5**other for other in range(len(recent)))}
            for _ in range(back + 1):
                reached, before = Counter(), reached
                for source, weight in before.items():
                    reached.update({to: weight * share for to, share in self.row(deep, source, settings.alpha).items()})
            scores.update(reached)
        if deep and trail:
            own = Counter()
            for move in visitor.moves:
                own[move.event.page] += settings.beta ** (visitor.sessions - move.session)
            scores = {page: (scores[page] + own[page] / own.total()) / 2 for page in {*scores, *own}}
        opened = {move.event.page for move in visitor.moves}

        def allowed(scores):
            return {
                page: score
                for page, score in scores.items()
                if score and (page,) != trail[:1] and (len(self.audience[page]) >= 3 or page in opened)
            }

        return allowed(scores) or allowed(self.row(deep, None, settings.alpha))

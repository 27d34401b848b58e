"""Following an input by a clock that the test moves, so that nothing has to wait."""

import json
import time
from threading import Event, Timer

import flowwarden
from flowwarden.records import OPENED
from flowwarden.sources.following.follow import Follow
from tests.logs.helpers import activity


class Clock:
    """A file counts as changed at the moment when it is noticed."""

    now = 1.0

    def monotonic(self):
        return self.now

    def time(self):
        return time.time()


class Watch:
    def __init__(self, path, clock):
        self.path, self.clock, self.seen = path, clock, []
        self.start(None)

    def start(self, position):
        self.source = Follow(self.path, json.loads(json.dumps(position)))
        self.batches = self.source.batches()

    def restart(self):
        while not self.source.is_at_rest():
            self.take(1)
        position = self.source.position()
        self.batches.close()
        self.start(position)

    def take(self, count=8, after=0):
        self.clock.now += after
        self.seen += (next(self.batches) for _ in range(count))

    def catch_up(self):
        calm = 0
        while calm < 3:
            read = self.source.summary.read
            self.take(1)
            is_calm = self.source.summary.read == read and not len(self.seen[-1].activity)
            calm = calm + 1 if is_calm else 0

    def wait(self, seconds):
        self.catch_up()
        for share in (0.1, 0.45, 0.45) if seconds > 3 else (1,):
            self.clock.now += share * seconds
            self.catch_up()

    def ports(self):
        """Of the connections opened, once all that is waiting has come."""
        self.wait(2000)
        self.wait(2000)
        rows = activity(self.seen)
        return sorted(rows["src_port"][rows["marks"] & OPENED > 0].tolist())


def first_watched(sources, state, source=None, config=None):
    """The first incident above `low`, if need be from this source. It goes by the real clock."""
    stop, found = Event(), []
    timer = Timer(60, stop.set)
    try:
        for incident in flowwarden.watch(
            sources, state, config=config, stop=stop, on_ready=timer.start
        ):
            if incident.severity != "low" and source in (None, *incident.sources):
                found.append(incident)
                stop.set()
    finally:
        timer.cancel()
    return found[0]

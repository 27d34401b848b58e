"""Reading ahead of a judge that is slower than its input."""

import os
from threading import Event, Thread

import numpy as np
import pytest

from benchmarks.capture_shapes import distinct_topics
from flowwarden.io.read_ahead import ReadAhead, read_ahead
from flowwarden.records import EventKind
from flowwarden.sources.pcap import pipe_source
from flowwarden.sources.pcap.pipe_source import NOTHING_YET, PipeSource
from lab.receivers import wait_for
from tests.store.samples import NOON


def test_reading_ahead_pauses_past_its_limit_and_goes_on_as_room_is_made():
    given, taken = [], []

    def sizes():
        for _ in range(50):
            assert sum(given) - sum(taken) <= 100 + 30  # and the one in the taker's hand
            given.append(30)
            yield 30

    with ReadAhead(sizes(), 100, int) as ahead:
        wait_for(lambda: len(given) == 4)
        for size in ahead:
            taken.append(size)
    assert len(taken) == 50


def test_an_error_comes_after_the_items_before_it():
    ahead = read_ahead(1 // number for number in (1, 1, 0))
    assert (next(ahead), next(ahead)) == (1, 1)
    with pytest.raises(ZeroDivisionError):
        next(ahead)


def published(batch):
    return batch.events_of(EventKind.PUBLISH)["tick"]


@pytest.fixture
def piped(tmp_path, monkeypatch):
    """A source, its stop, and the thread that writes a capture and leaves the pipe open."""
    monkeypatch.setattr(pipe_source, "FIRST_PATIENCE", pipe_source.LONGEST_PATIENCE)
    os.mkfifo(path := tmp_path / "pipe")
    with os.fdopen(os.open(path, os.O_RDWR), "wb") as pipe:

        def start(capture):
            writer = Thread(target=lambda: (pipe.write(capture), pipe.flush()), daemon=True)
            writer.start()
            return PipeSource(path, stop := Event()), stop, writer

        yield start


def test_a_pipe_holds_its_writer_back_and_loses_nothing(piped, monkeypatch):
    monkeypatch.setattr(pipe_source, "MAX_WAITING_BYTES", 1 << 20)
    source, stop, writer = piped(distinct_topics(300_000, NOON, per_second=1000))
    batches = source.batches()
    ticks = [published(next(batch for batch in batches if batch is not NOTHING_YET))]
    writer.join(0.5)
    assert writer.is_alive()
    assert source.summary.read < 150_000
    for batch in batches:
        ticks.append(published(batch))
        if source.summary.read == 300_000:
            stop.set()
    assert np.concatenate(ticks).tolist() == (NOON + np.arange(300_000) // 1000).tolist()
    assert sum(map(bool, map(len, ticks))) < 100  # far fewer batches than ticks


def test_a_few_bytes_are_judged_without_waiting_for_more(piped):
    source, stop, _ = piped(distinct_topics(3, NOON, per_second=1))
    batches = source.batches()
    first = next(batch for batch in batches if batch is not NOTHING_YET)
    stop.set()
    assert published(first).tolist() == [NOON, NOON + 1]
    assert sum(len(published(batch)) for batch in batches) == 1

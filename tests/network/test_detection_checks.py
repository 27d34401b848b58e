"""`check_detection` passes a sound detection, and names the fault of each broken one."""

from dataclasses import dataclass

import pytest

from flowwarden.incidents.evidence_table import MEDIUM, Evidence, Join
from flowwarden.incidents.incident import Reason
from flowwarden.incidents.kinds import Kind
from flowwarden.network.detection import Detection
from flowwarden.network.detection_checks import check_detection
from flowwarden.network.detections.catalogue import register_detection
from flowwarden.network.detections.facts import observed
from flowwarden.records import address_text
from tests.network.traffic import Traffic

HUNDREDTH = Evidence("hundredth", "Every hundredth row.", Kind("round", "x"), MEDIUM, Join.NONE)


@dataclass
class Count:
    rows: int = 0


class Sound(Detection):
    name, evidence = "round numbers", (HUNDREDTH,)

    def __init__(self):
        self.state = Count()

    def count(self):
        return self.state

    def on_batch(self, batch):
        count = self.count()
        for row in batch.activity:
            count.rows += 1
            if count.rows % 100 == 0:
                client, time = address_text(row["src_high"], row["src_low"]), int(row["last"])
                reason = Reason("hundredth", 1, 0, "A round number.", "fact", client)
                yield observed(HUNDREDTH, int(row["tick"]), reason, (time, time))


class CountsEachBatch(Sound):
    def count(self):
        return Count()


class Forgetful(Sound):
    def __init__(self):
        self.unsaved = Count()

    def count(self):
        return self.unsaved


class Meddling(Sound):
    def on_batch(self, batch):
        batch.activity["src_bytes"] += 1
        return super().on_batch(batch)


class Idle(Sound):
    def on_batch(self, batch):
        return ()


class Nameless(Sound):
    evidence = ()


def batches():
    return Traffic().run_plant(0, 900).batches()


def test_a_sound_detection_passes():
    assert len(check_detection(Sound, batches())) == 5


@pytest.mark.parametrize(
    ("broken", "fault"),
    [
        (CountsEachBatch, "smaller batches"),
        (Forgetful, "after a restart"),
        (Meddling, "changes the batches"),
        (Idle, "tests nothing"),
        (Nameless, "declares neither"),
    ],
)
def test_each_fault_is_named(broken, fault):
    with pytest.raises(AssertionError, match=f"{broken.__name__} .*{fault}"):
        check_detection(broken, batches())


@pytest.mark.parametrize("hook", ["on_bach", "review", "learn"])
def test_a_method_that_no_judge_would_call_is_refused(hook):
    with pytest.raises(ValueError, match=f"no judge calls {hook}"):
        register_detection(type("Mistaken", (Sound,), {hook: lambda self, given: ()}))

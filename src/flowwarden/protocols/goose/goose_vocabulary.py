"""GOOSE asks for nothing: a relay publishes, and each subscriber decides what to do."""

from flowwarden.protocols.vocabulary import Operation, Subject, Vocabulary
from flowwarden.records import Application, Effect

PUBLISH, PUBLISH_TEST = 1, 2
# The area of a reading. Above it are measurements, by the position of their stream's switches.
VALUE = 1

_OPERATIONS = {
    PUBLISH: Operation("publish", Effect.NONE, "take its state", is_upkeep=True),
    # A subscriber in test mode acts on these in place of the true ones.
    PUBLISH_TEST: Operation("publish test values", Effect.WRITE, "take simulated values"),
}


def _spell(subject: Subject) -> str:
    """A message is about its control block, and a reading is a data set's nth value."""
    if not subject.area:
        return subject.text
    position = f" in position {subject.area:04x}" if subject.area > VALUE else ""
    return f"APPID 0x{subject.unit:04x} value {subject.address}{position}"


GOOSE_VOCABULARY = Vocabulary(Application.GOOSE, "GOOSE", _OPERATIONS, {}, _spell)

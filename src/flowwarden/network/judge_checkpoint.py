"""A judge's state as arrays and JSON, for the checkpoints of `watch`. Each part has a name."""

from dataclasses import dataclass, field

from flowwarden.network.device_judge import NetworkJudge
from flowwarden.network.finding import Finding
from flowwarden.network.identities.address_book import AddressRecords
from flowwarden.network.joining.case import Case
from flowwarden.network.joining.casebook import Casebook
from flowwarden.network.name_book import Names
from flowwarden.network.saved_state import pack_state, unpack_state
from flowwarden.network.windows import upkeep
from flowwarden.packing import Packed


@dataclass
class _Core:
    cases: list[Case] = field(default_factory=list)
    waiting: list[tuple[str, Finding]] = field(default_factory=list)  # with its detection's name
    names: Names = field(default_factory=Names)
    addresses: AddressRecords = field(default_factory=AddressRecords)


def pack(judge: NetworkJudge) -> Packed:
    waiting = [(judge.detections[place].name, f) for _, place, _, f in sorted(judge.waiting)]
    core = _Core(list(judge.casebook.open.values()), waiting, judge.names, judge.addresses.records)
    packed, detections = Packed(), Packed()
    for detection in judge.detections:
        detections.put(detection.name, detection.pack())
    packed.put("core", pack_state(core))
    packed.put("detections", detections)
    packed.put("windows", upkeep.pack(judge.windows.state))
    if judge.learner:
        packed.put("notes", judge.learner.pack())
    return packed


def restore(judge: NetworkJudge, packed: Packed) -> None:
    try:
        core, detections = unpack_state(packed.part("core"), _Core()), packed.part("detections")
        upkeep.restore(judge.windows.state, packed.part("windows"))
        if judge.learner and "notes" in packed.facts:
            judge.learner.restore(packed.part("notes"))
        for detection in judge.detections:
            if detection.name in detections.facts:
                detection.restore(detections.part(detection.name))
            elif judge.learner:
                judge.learner.note_latecomer(detection)
    except (LookupError, TypeError) as error:
        raise ValueError("not the state of a judge of this version") from error
    judge.casebook = Casebook(core.cases)
    judge.names, judge.addresses.records = core.names, core.addresses
    places = {detection.name: place for place, detection in enumerate(judge.detections)}
    for name, finding in core.waiting:
        if name in places:
            judge.keep_until_due(places[name], finding)
    judge.use(judge.knowledge.model)

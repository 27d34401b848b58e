"""A normal label excuses exactly what the analyst was shown."""

from functools import cache
from pathlib import Path

import pytest

import flowwarden
from flowwarden.drills import overlay
from flowwarden.incidents.label_terms import terms_of
from flowwarden.incidents.lessons import NORMAL, Label, Lessons, excuses_of
from flowwarden.incidents.signatures import AS_SHOWN, CELLS, Signature, Widening
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.judge import Judge
from flowwarden.sources.pcap.capture_source import CaptureSource
from tests.industrial import messages as m
from tests.industrial.test_commands import LATER, LEARNED, MASTER, TANK, WELL, asking, polling
from tests.network.traffic import BROKER, CAPTURE, INTRUDER, Traffic, sensor

DEMO = Path(flowwarden.__file__).parent / "data/demo"
PUBLIC = (
    "labelled/nfstream-synscan.pcap",
    "labelled/zeek-sshguess.pcap",
    "industrial/iti-snap7_s300_stop.pcapng.xz",
)


def judged(batch, model=None, labelled=(), widening=AS_SHOWN):
    judge = Judge(model or SiteModel.builtin(), CAPTURE)
    cases = (Signature.from_json(each.to_json()).widened(widening) for each in labelled)
    judge.teach(Lessons([Label(NORMAL, case) for case in cases]))
    return judge.judge_all([batch])


def read(capture):
    return overlay.merged(CaptureSource([capture]).batches())


def serious(incidents):
    return [
        (each.kind, sorted(each.sources), sorted(each.targets))
        for each in incidents
        if each.severity != "low"
    ]


def check_each_label(batch, model=None):
    """Returns how many incidents it labelled, one at a time."""
    found = judged(batch, model)
    for incident in found:
        left = judged(batch, model, [incident])
        assert incident.id not in [each.id for each in left], incident.summary
        others = [each for each in found if not set(each.sources) & set(incident.sources)]
        assert all(each in serious(left) for each in serious(others)), incident.summary

        case = Signature.from_json(incident.to_json())
        said = {(term.address, frozenset(term.targets)) for term in terms_of(case, {})}
        for grant in excuses_of(case):
            if grant.feature not in CELLS or grant.amount > CELLS[grant.feature].floor:
                assert (grant.subject, grant.targets) in said

        if len(incident.targets) == 1 and any(targets for _, targets in said):
            moved = overlay.readdressed(batch, {incident.targets[0]: "10.250.0.9"})
            assert serious(judged(moved, model, [incident])) == serious(judged(moved, model))
    return len(found)


@pytest.mark.parametrize("plant", ["", "water-"])
def test_in_the_demo_a_label_silences_its_incident_and_no_other_or_elsewhere(plant):
    model = flowwarden.learn(DEMO / f"{plant}normal.pcap.zst")
    assert check_each_label(read(DEMO / f"{plant}attacked.pcap.zst"), model) >= 4


def test_and_so_in_public_captures(data):
    assert sum(check_each_label(read(data / "captures" / name)) for name in PUBLIC) >= 2


@cache
def site():
    return Traffic().run_plant(-7200, 0).learn()


def test_a_scan_of_one_host_excuses_none_of_another_even_at_the_same_time():
    def scanning(*targets):
        traffic = Traffic().run_plant(0, 600)
        for target, ports in targets:
            for port in range(ports):
                traffic.refused(100 + port / 100, INTRUDER, target, 1 + port)
        return next(traffic.batches())

    labelled = judged(scanning((BROKER, 900)), site())
    assert serious(judged(scanning((BROKER, 900)), site(), labelled)) == []
    for scans in ([(sensor(1), 900)], [(BROKER, 900), (sensor(1), 100)]):
        found = serious(judged(scanning(*scans), site(), labelled))
        assert found == [("scan", [INTRUDER], [sensor(1)])]
    widened = judged(scanning((sensor(1), 900)), site(), labelled, Widening(any_target=True))
    assert serious(widened) == []


def test_a_sweep_of_many_hosts_excuses_none_of_another_network():
    def sweeping(*networks, first=1):
        traffic = Traffic().run_plant(0, 600)
        for network in networks:
            for host in range(first, first + 120):
                traffic.probe(100 + host / 100, INTRUDER, f"{network}.{host}", 502)
        return next(traffic.batches())

    (sweep,) = labelled = [e for e in judged(sweeping("10.7.2", "10.7.3"), site()) if e.features]
    case = Signature.from_json(sweep.to_json())
    assert Signature.from_json(case.to_json()) == case
    assert Lessons([Label(NORMAL, case)]).covers(case, 0)
    assert "only towards 10.7.2.0/23:" in str(terms_of(case, {})[0])
    assert judged(sweeping("10.7.2", "10.7.3", first=130), site(), labelled) == []
    for networks in (["10.8.0"], ["10.7.2", "10.8.0"]):
        (other,) = (each for each in judged(sweeping(*networks), site(), labelled) if each.features)
        assert (other.kind, other.target_networks) == ("scan", ["10.8.0.0/24"])
        assert not Lessons([Label(NORMAL, case)]).covers(Signature.from_json(other.to_json()), 0)
    assert judged(sweeping("10.8.0"), site(), labelled, Widening(any_target=True)) == []


def test_each_source_of_a_burst_gets_only_its_own_share():
    def burst(rates):
        traffic = Traffic().run_plant(0, 600, range(7))
        for second in range(120, 150):
            for number, count in rates.items():
                traffic.publish(second, sensor(number), f"plant/{number}/level", count)
        return next(traffic.batches())

    model = Traffic().run_plant(-7200, 0, range(7)).learn()
    rates = dict.fromkeys(range(3), 300) | dict.fromkeys(range(3, 7), 40)
    labelled = judged(burst(rates), model)
    assert len({source for each in labelled for source in each.sources}) == 7
    assert judged(burst(rates), model, labelled) == []
    for number in range(3, 7):
        found = judged(burst({number: 300}), model, labelled)
        assert [each.sources for each in found] == [[sensor(number)]]


def test_one_coil_excuses_no_other_unless_that_is_asked_for(tmp_path):
    def writing(*coils, server=TANK):
        writes = asking(MASTER, server, LATER + 30, *(m.modbus(5, coil, 0xFF00) for coil in coils))
        return read(m.saved(tmp_path, *polling(LATER, 120), writes))

    model = flowwarden.learn(m.saved(tmp_path, *polling(0, LEARNED)))
    (incident,) = labelled = judged(writing(1, 2), model)
    (term,) = terms_of(Signature.from_json(incident.to_json()), {})
    assert str(term).endswith("only on unit 1 coil 1, unit 1 coil 2")
    assert judged(writing(2, 1), model, labelled) == []
    (other,) = judged(writing(1, 7), model, labelled)
    assert (other.severity, other.reasons[0].objects) == (incident.severity, ["unit 1 coil 7"])
    any_coil = Widening(any_object=True)
    assert judged(writing(7), model, labelled, any_coil) == []
    assert serious(judged(writing(1, server=WELL), model, labelled, any_coil))

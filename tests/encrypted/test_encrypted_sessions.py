"""MQTT under TLS, from packets to incidents."""

import numpy as np
import pytest

from flowwarden.incidents.lessons import NORMAL, Label, Lessons
from flowwarden.incidents.signatures import Signature
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.encrypted.encrypted_sessions import builtin_classifier
from flowwarden.network.encrypted.session_classifier import ShapeRule
from flowwarden.network.judge import Judge
from flowwarden.sources.pcap.capture_source import CaptureSource
from lab import session_model
from tests.packets.build import CLIENT, pcap
from tests.protocols.tls_sessions import Encrypted

OTHER = "192.0.2.11"


def sessions(act, count, every, at=0, **options):
    made = (
        Encrypted(at=at + index * every, client_port=30_000 + 100 * at + index, **options)
        for index in range(count)
    )
    return [packet for index, each in enumerate(made) for packet in act(each, index).packets]


def guess(session, index):
    return session.logs_in(40 + index % 7).hung_up_on()


def same_again(session, _):
    return session.logs_in().hung_up_on()


def fuzz(session, index):
    return session.logs_in().says(8 + index % 9).hung_up_on()


def report(session, _):
    return session.logs_in().says(60, 2).hung_up_on()


def probe(session, index):
    """A monitor that logs in and closes, with no DISCONNECT. The rule takes it for refused."""
    return session.logs_in(40 + index % 7).close()


@pytest.fixture
def judged(tmp_path):
    def judge_packets(packets, labels=(), **options):
        (path := tmp_path / "tls.pcap").write_bytes(pcap(sorted(packets)))
        source = CaptureSource([path], **options)
        judge = Judge(SiteModel.builtin(), source.info)
        judge.teach(Lessons([Label(k, Signature.from_json(i.to_json())) for k, i in labels]))
        return judge.judge_all(source.batches())

    return judge_packets


def brief(incidents):
    return [(each.kind, each.severity, *each.sources) for each in incidents]


@pytest.mark.parametrize("options", [{}, {"port": 443, "websocket": True, "cipher": "gcm"}])
@pytest.mark.parametrize(
    ("act", "count", "every", "kind"),
    [
        (guess, 30, 0.2, "brute-force"),
        (guess, 40, 10, "brute-force"),
        (same_again, 30, 0.2, "brute-force"),  # passwords of one length
        (fuzz, 30, 0.3, "malformed"),
        (report, 300, 0.02, "flood"),
    ],
)
def test_an_attack_is_named_on_any_port(judged, options, act, count, every, kind):
    (incident,) = judged(sessions(act, count, every, **options))
    assert brief([incident]) == [(kind, "medium", CLIENT)]
    assert ("are encrypted" in incident.reasons[-1].text) == (kind != "flood")


def test_a_flood_of_messages_is_counted(judged):
    found = judged(Encrypted(443).logs_in().says(*[300] * 3000).packets)
    assert brief(found) == [("publish-flood", "medium", CLIENT)]


def test_a_guesser_that_gets_in_is_high(judged):
    served = Encrypted(at=7).logs_in(60).says(20).hears(5)
    assert brief(judged(sessions(guess, 30, 0.2) + served.packets)) == [
        ("brute-force", "high", CLIENT)
    ]


def test_ordinary_life_is_low_at_most(judged):
    assert judged(sessions(report, 100, 1)) == []
    (old_password,) = judged(sessions(same_again, 200, 1))
    assert old_password.severity == "low" and "retried" in old_password.summary
    thrown_out = sessions(lambda session, _: fuzz(session, 0), 100, 1)
    assert judged(thrown_out) == []


def test_a_restart_that_ends_many_busy_sessions_is_nothing(judged):
    def until_the_restart(session, index):
        return session.logs_in().wait(100 - index).says(30 + index).hung_up_on()

    assert judged(sessions(until_the_restart, 60, 1)) == []


def test_a_broker_that_turns_a_whole_fleet_away_is_not_being_guessed_at(judged):
    fleet = [sessions(same_again, 4, 2, at=n // 10, client=f"192.0.2.{n}") for n in range(20, 90)]
    assert judged([packet for device in fleet for packet in device]) == []


def test_labels_teach_a_shape_for_every_device_but_never_hide_a_plain_refusal(judged):
    others = sessions(probe, 30, 0.2, client=OTHER)
    (monitor,) = judged(sessions(probe, 30, 0.2))
    assert brief(judged(others)) == [("brute-force", "medium", OTHER)]
    assert judged(others, [(NORMAL, monitor)] * 2) == []
    (auditor,) = judged(sessions(guess, 30, 0.2))
    found = judged(sessions(guess, 30, 0.2, client=OTHER), [(NORMAL, auditor)] * 200)
    assert brief(found) == [("brute-force", "medium", OTHER)]


def test_the_size_of_a_batch_changes_nothing(judged):
    packets = sessions(guess, 40, 3) + sessions(report, 20, 30, at=130)
    assert judged(packets, batch_rows=1) == judged(packets) != []


def test_what_ships_is_what_the_labs_sessions_give():
    recorded = session_model.recorded()
    assert session_model.fit_rule(recorded) == ShapeRule()
    for method in (ShapeRule(), builtin_classifier()):
        assert np.mean(method.endings(recorded.shapes) == recorded.endings) > 0.96

import numpy as np
import pytest

from flowwarden.errors import InputError
from flowwarden.incidents.lessons import Label, Lessons
from flowwarden.incidents.signatures import Observation, Signature, Widening
from flowwarden.store.answers import AlreadyAnswered, give_answer, kind_name, undo_answer
from flowwarden.store.search import count_waiting
from flowwarden.store.stored_incidents import save_incidents
from flowwarden.store.stored_labels import labels_version, read_lessons
from flowwarden.text import SECOND
from tests.console.samples import BROKER, NOW, UPLOAD, case, window_incident


def shown(store, id):
    return store.value("SELECT label FROM incidents WHERE id = ?", id)


def test_undo_restores_the_predictions_to_the_last_bit_and_each_step_is_a_new_version(store):
    give_answer(store, ["up1"], "theft", "ana")
    give_answer(store, ["scan"], "scan", "ana")
    shapes = [case("x", {UPLOAD: 5e6}).shape]
    before, versions = read_lessons(store).namer.judge(shapes)[0], [labels_version(store)]
    answer = give_answer(store, ["up1", "up2"], "normal", "ben", overrule=True)
    versions.append(labels_version(store))
    assert read_lessons(store).kind({UPLOAD: 5e6}, [UPLOAD]) is None
    assert undo_answer(store, answer, "ben") == 2
    assert np.array_equal(read_lessons(store).namer.judge(shapes)[0], before)
    assert read_lessons(store).allowance("10.0.0.12", UPLOAD, NOW) == 0
    assert (shown(store, "up1"), shown(store, "up2")) == ("theft", None)
    assert len({*versions, labels_version(store)}) == 3


def test_normal_expires_in_the_traffics_time(store):
    give_answer(store, ["up1"], "normal", "ana", days=1)
    lessons = read_lessons(store)
    assert lessons.allowance("10.0.0.11", UPLOAD, NOW + 86_400 * SECOND) == 18e6
    assert lessons.allowance("10.0.0.11", UPLOAD, NOW + 87_000 * SECOND) == 0


def test_an_incident_that_outgrows_normal_waits_again(store):
    give_answer(store, ["up1"], "normal", "ana")
    save_incidents(store, [window_incident("up1", "10.0.0.11", {UPLOAD: 12e6}, revision=2)])
    assert count_waiting(store)["medium"] == 2
    save_incidents(store, [window_incident("up1", "10.0.0.11", {UPLOAD: 90e6}, revision=3)])
    assert count_waiting(store)["medium"] == 3


def test_a_second_normal_that_means_something_else_replaces_the_first_only_knowingly(store):
    give_answer(store, ["up1"], "normal", "ana", days=1)
    with pytest.raises(AlreadyAnswered, match=r"ana labelled this incident normal .* until 16 Nov"):
        give_answer(store, ["up1"], "normal", "ben")
    with pytest.raises(AlreadyAnswered):
        give_answer(store, ["up1"], "normal", "ben", 1, widening=Widening(any_target=True))
    give_answer(store, ["up1"], "normal", "ben", days=1)


def test_normal_holds_towards_the_targets_shown_unless_it_is_widened(store):
    give_answer(store, ["up1"], "normal", "ana")
    give_answer(store, ["up2"], "normal", "ana", widening=Widening(any_target=True))
    lessons = read_lessons(store)
    assert lessons.allowance("10.0.0.11", UPLOAD, NOW, [BROKER]) == 18e6
    assert lessons.allowance("10.0.0.11", UPLOAD, NOW, [BROKER, "10.0.0.2"]) == 0
    assert lessons.allowance("10.0.0.12", UPLOAD, NOW, ["10.0.0.2"]) == 16e6


def test_an_incident_that_grew_after_it_was_shown_is_not_called_normal(api, store):
    shown = {"up1": api.get("incidents/up1").json()["offer"]["checksum"]}
    answer = {"incidents": ["up1"], "kind": "normal", "shown": shown}
    save_incidents(store, [window_incident("up1", "10.0.0.11", {UPLOAD: 90e6}, 1)])
    assert "has grown" in api.post("labels", json=answer).json()["detail"]
    save_incidents(store, [window_incident("up1", "10.0.0.11", {UPLOAD: 9e6}, 1, revision=3)])
    assert api.post("labels", json=answer).status_code == 200


def test_a_label_of_an_earlier_release_keeps_its_wider_meaning():
    sources, write = ["10.0.0.5", "10.0.0.6"], "operation:modbus write coil on 10.0.0.1"
    reasons = [{"subject": sources[0], "feature": write, "observed": 1, "usual": 0}]
    evidence = {"device": sources[0], "features": {UPLOAD: 9e6}, "reasons": reasons}
    old = Signature.from_json(evidence | {"sources": sources, "targets": [BROKER]})
    lessons = Lessons([Label("normal", old)])
    assert lessons.allowance(sources[1], UPLOAD, NOW, ["10.9.9.9"]) == 18e6
    assert lessons.excuses_deed(Observation(sources[1], write, 1, 0, ("coil 7",)), [BROKER], NOW)


def test_a_label_outlives_its_incident(store):
    answer = give_answer(store, ["up1"], "theft", "ana")
    store.execute("DELETE FROM incidents")
    assert read_lessons(store).kind({UPLOAD: 5e6}, [UPLOAD]) == "theft"
    assert undo_answer(store, answer, "ana") == 1


def test_an_answer_labels_all_or_none(store):
    with pytest.raises(InputError, match="no incident gone"):
        give_answer(store, ["up1", "gone"], "normal", "ana")
    assert not read_lessons(store)


def test_a_kind_has_one_spelling():
    assert [kind_name(typed) for typed in (" Brute  Force", "NORMAL")] == ["brute-force", "normal"]
    for typed in ("", "=1+1", "<b>", "-x", "x" * 41, "a\x1b", "Benign"):
        with pytest.raises(InputError):
            kind_name(typed)

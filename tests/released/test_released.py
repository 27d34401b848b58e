"""What each release wrote still opens, whole, and judges as it did."""

import json
import lzma
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

import flowwarden
from flowwarden.incidents.incident import with_fixed_keys
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.habit_table import OBJECT, PEER, TOPIC, USER
from flowwarden.network.judge import Judge
from flowwarden.network.user_names import is_among
from flowwarden.sources.pcap.capture_source import CaptureSource
from flowwarden.store.checkpoint import read_checkpoint
from flowwarden.store.database import FILE_NAME, open_store
from flowwarden.store.stored_incidents import read_incident
from flowwarden.store.stored_models import load_model
from tests.released.make import ATTACKED, NORMAL, WATERWORKS

HERE = Path(__file__).parent
RELEASES = sorted(HERE.glob("[0-9]*"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda p: p.name)


@each_release
def test_the_site_model(release):
    model = flowwarden.load(release / "site.fwm")
    inside = [profile for profile in model.profiles if profile.address.startswith("10.")]
    assert (len(inside), len(model.sensors.names)) == (15, 10)
    assert len(model.profiles) == (18 if release.name == "0.1.0" else 15)  # with outside peers
    kinds = flowwarden.scan(ATTACKED, model)["kind"].to_list()
    assert kinds == ["scan", "brute-force", "snooping", "publish-flood"]


@each_release
def test_the_model_of_readings(release):
    incidents = flowwarden.scan(release / "readings.csv", release / "readings.fwm")
    assert "flow" in incidents["targets"].item()


@pytest.mark.parametrize("model", sorted(HERE.glob("*/rows-*.fwm")), ids=lambda p: p.stem)
def test_a_model_of_rows(model):
    then = pl.read_csv(model.with_suffix(".csv"))
    now = flowwarden.predict(model.with_name("rows.csv"), model)
    assert now["prediction"].to_list() == then["prediction"].to_list()
    assert now["score"].to_list() == pytest.approx(then["score"].to_list(), rel=0.01, abs=0.01)


@each_release
def test_the_store(release, tmp_path):
    (tmp_path / FILE_NAME).write_bytes(lzma.decompress((release / "store.sqlite.xz").read_bytes()))
    with closing(open_store(tmp_path)) as store:
        for then in json.loads((release / "incidents.json").read_text()):
            expected = with_fixed_keys(then) if release.name == "0.1.0" else then
            now = read_incident(store, then["id"]).to_json()
            for reason, earlier in zip(now["reasons"], expected["reasons"], strict=True):
                assert reason.items() >= earlier.items()  # Both may have gained keys since.
            assert (now | {"reasons": []}).items() >= (expected | {"reasons": []}).items()
        model = load_model(store, 1)
    # Its labels still excuse the one and name the other.
    kinds = flowwarden.scan(ATTACKED, model, state=tmp_path)["kind"].to_list()
    assert kinds == ["inventory", "brute-force", "publish-flood"]


def test_what_watch_had_learned_goes_on(tmp_path):
    """Release 0.1.0 had watched the normal demo, and had not yet made a model of it."""
    saved = (HERE / "0.1.0/learning.sqlite.xz").read_bytes()
    (tmp_path / FILE_NAME).write_bytes(lzma.decompress(saved))
    with closing(open_store(tmp_path)) as store:
        checkpoint = read_checkpoint(store)
    judge = Judge(SiteModel.builtin(), CaptureSource.info, learning=True)
    assert not judge.restore(checkpoint.part("judge"))
    judge.finish()
    model, then = judge.learned_model(), flowwarden.load(HERE / "0.1.0/site.fwm")
    assert [
        (each.address, each.peers, model.habits.keys(each.address, TOPIC))
        for each in model.profiles
    ] == [
        (each.address, each.peers, then.habits.keys(each.address, TOPIC))
        for each in then.profiles
        if each.address.startswith("10.")
    ]
    # 0.1.0 noted no conversations, so all of them would be new.
    assert not any(model.habits.maturity(each.address, PEER) for each in model.profiles)
    users = [habit.key for habit in model.habits if habit.sort == USER.name]
    assert is_among("vibration", users)
    assert b'"vibration"' not in judge.pack().part("habits").to_bytes()
    assert flowwarden.scan(NORMAL, model).filter(pl.col("severity") != "low").is_empty()
    assert "brute-force" in flowwarden.scan(ATTACKED, model)["kind"]


def test_a_migrated_model_holds_no_user_name():
    model = flowwarden.load(HERE / "0.1.0/site.fwm")
    assert b'"vibration"' in (HERE / "0.1.0/site.fwm").read_bytes()
    assert b'"vibration"' not in model.to_bytes()
    assert is_among("vibration", [each.key for each in model.habits if each.sort == USER.name])


@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda p: p.name)
def test_the_requests_that_watch_had_noted_go_on(release, tmp_path):
    """It had watched the ordinary waterworks, and had not yet made a model of it."""
    saved = (release / "learning.sqlite.xz").read_bytes()
    (tmp_path / FILE_NAME).write_bytes(lzma.decompress(saved))
    with closing(open_store(tmp_path)) as store:
        checkpoint = read_checkpoint(store)
    judge = Judge(SiteModel.builtin(), CaptureSource.info, learning=True)
    judge.restore(checkpoint.part("judge"))
    judge.finish()
    model, ordinary = judge.learned_model(), WATERWORKS
    requests = [
        {habit.id for habit in each.habits if habit.sort == OBJECT.name and habit.is_known}
        for each in (model, flowwarden.learn(ordinary))
    ]
    assert requests[0] == requests[1] != set()
    assert flowwarden.scan(ordinary, model).filter(pl.col("severity") != "low").is_empty()
    later = flowwarden.scan(NORMAL.with_name("water-attacked.pcap.zst"), model)
    assert {"unauthorized-command", "control-change"} <= set(later["kind"])

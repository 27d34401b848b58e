import json
import shutil
import sqlite3
import threading
from contextlib import closing

import pytest
from polars.testing import assert_frame_equal

import flowwarden
from tests.cluster.conftest import DEMO


def folders(top, **recordings):
    for site, recording in recordings.items():
        (top / site).mkdir(parents=True)
        shutil.copy(DEMO / f"{recording}.pcap.zst", top / site)
    return top


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    top = tmp_path_factory.mktemp("learned")
    week = folders(top / "week", north="normal", south="normal", quiet="normal")
    assert list(flowwarden.learn(week, top / "models", sites=True)) == ["north", "quiet", "south"]
    return top / "models"


@pytest.fixture
def today(tmp_path):
    return folders(tmp_path / "today", north="attacked", south="attacked", quiet="normal")


def test_sites_that_reuse_addresses_stay_apart_in_one_store(models, today, tmp_path):
    alone = flowwarden.scan(today / "north", models / "north.fwm").drop("id", "site")
    for _ in range(2):
        found = flowwarden.scan(today, models, sites=True, state=tmp_path / "state")
    for site in ("north", "south"):
        assert_frame_equal(found.filter(site=site).drop("id", "site"), alone)
    assert found["id"].n_unique() == found.height == 2 * alone.height
    with closing(sqlite3.connect(tmp_path / "state/flowwarden.sqlite")) as store:
        stored = store.execute("SELECT count(*) FROM incidents GROUP BY site").fetchall()
    assert stored == [(alone.height,)] * 2


def test_workers_give_the_same_even_if_one_is_killed(workers, models, today, tmp_path):
    killer = threading.Timer(0.3, workers.kill_one)
    killer.start()
    spread = flowwarden.scan(
        today, models, sites=True, state=tmp_path / "s", scheduler=workers.address
    )
    killer.join()
    assert_frame_equal(spread, flowwarden.scan(today, models, sites=True))


def test_workers_learn_the_models_of_one_process(workers, models, tmp_path):
    week = folders(tmp_path, north="normal", south="normal")
    spread = flowwarden.learn(week, sites=True, scheduler=workers.address)["south"]
    alone = flowwarden.load(models / "south.fwm")
    assert spread.describe() | {"created": ""} == alone.describe() | {"created": ""}


def test_a_bad_site_or_a_loose_file_is_named_and_the_rest_is_judged(cli, today):
    (today / "broken").mkdir()
    (today / "broken/a.pcap").write_bytes(b"not a capture")
    shutil.copy(DEMO / "normal.pcap.zst", today / "loose.pcap.zst")
    done = cli("scan", today, "--sites", "--format", "jsonl", status=2)
    incidents = map(json.loads, done.stdout.splitlines())
    assert {each["site"] for each in incidents if each["severity"] != "low"} == {"north", "south"}
    assert "broken: " in done.stderr
    assert "loose.pcap.zst: is in no site's folder" in done.stderr


def test_each_site_may_have_its_own_site_file(today, tmp_path):
    (tmp_path / "north.toml").write_text('[[allow]]\nsource = "10.0.0.0/8"\nkind = "brute-force"\n')
    found = flowwarden.scan(today, sites=True, config=tmp_path)
    assert set(found.filter(kind="brute-force")["site"]) == {"south"}


def test_no_workers_start_where_they_cannot_pay(monkeypatch):
    monkeypatch.setattr("flowwarden.cluster.dask_connection.connect", None)
    assert flowwarden.scan(DEMO / "attacked.pcap.zst", workers=2).height


def test_models_and_site_files_may_lie_beside_the_sites(cli, tmp_path):
    top = folders(tmp_path, north="normal")
    (top / "config").mkdir()
    (top / "config/nroth.toml").touch()
    for _ in range(2):
        flowwarden.learn(top, top / "models", sites=True, config=top / "config")
    done = cli("scan", top, "--sites", "--model", top / "models", "--config", top / "config")
    assert "no site is called nroth" in done.stderr


def test_a_folder_with_no_models_is_refused(today):
    with pytest.raises(flowwarden.InputError, match="holds no models"):
        flowwarden.scan(today, today / "north", sites=True)

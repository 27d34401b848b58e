import re

import polars as pl
import pytest

import flowwarden
from flowwarden import InputError
from flowwarden.network.baselines.site_model import SiteModel
from tests.tables.conftest import traffic


def test_a_split_shares_no_row_with_training(table):
    result = flowwarden.evaluate(pl.concat([table, table]), detector="naive-bayes")
    assert (result["rows"], result["copies_of_training_rows"]) == (360, 0)
    assert result["always_normal_accuracy"] == pytest.approx(2 / 3)
    assert result["macro_f1"] > 0.95


def test_a_test_file_may_spell_its_labels_otherwise(model):
    test = traffic(2, normal=100, flood=20, exfiltration=20)
    respelled = pl.col("label").replace({"normal": "BENIGN", "flood": "Flood"})
    result = flowwarden.evaluate(test.with_columns(respelled), model)
    assert [entry["class"] for entry in result["classes"]] == ["normal", "exfiltration", "flood"]
    assert result["attack_recall"] == 1
    assert "never named: exfiltration" in " ".join(result["notes"])


def test_the_report_is_self_contained_and_inert(table, tmp_path):
    name = "<script>alert(1)</script> $a_$"
    hostile = table.with_columns(pl.col("label").replace("scan", name)).rename({"rate": name})
    flowwarden.evaluate(hostile, detector="naive-bayes", report=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"] * 4


def test_compare_gives_each_detector_the_same_test(table, tmp_path):
    test = traffic(3, normal=300, flood=30, scan=30)
    names = ["stump", "naive-bayes"]
    compared = flowwarden.compare(table, names, test=test, report=tmp_path / "r.html")
    alone = flowwarden.evaluate(table, test=test, detector="naive-bayes")
    assert compared["detector"].to_list() == names
    assert compared["macro_f1"][0] < compared["macro_f1"][1] == alone["macro_f1"]
    assert "F1 of each class" in (tmp_path / "r.html").read_text()


def test_captures_are_labelled_by_file(data):
    captures = data / "captures/labelled"
    normal, scan = captures / "benign-schlage-lock-01.pcap", captures / "nfstream-synscan.pcap"
    model = flowwarden.train([normal, scan], false_alarms=0.05)
    assert model.classes == ["normal", "nfstream-synscan"]
    assert not {"src_ip", "src_port", "dst_ip", "start", "end"} & set(model.encoder.columns)
    verdicts = flowwarden.predict(scan, model)
    assert verdicts["src_port"].equals(flowwarden.read_flows(scan)["src_port"])
    assert verdicts["is_attack"].mean() > 0.95
    with pytest.raises(InputError, match="columns that the model needs"):
        flowwarden.predict(data / "logs/zeek/slips-test10-conn.log", model)


def test_captures_are_labelled_by_a_list(data):
    captures = data / "captures/labelled"
    paths = [captures / "nfstream-synscan.pcap", captures / "benign-schlage-lock-01.pcap"]
    scanner = flowwarden.read_flows(paths[0])["src_ip"].mode()
    entries = pl.DataFrame({"src_ip": scanner, "label": "scan"})
    result = flowwarden.evaluate(paths, label_list=entries, detector="lightgbm")
    assert [entry["class"] for entry in result["classes"]] == ["normal", "scan"]
    with pytest.raises(InputError, match="no entry of the label list matches"):
        flowwarden.train(paths[1], label_list=entries)


def test_a_labelled_log_brings_its_own_labels(data):
    log = data / "logs/zeek/iot23-malware-34-1-conn.log.labeled"
    result = flowwarden.evaluate(log, detector="decision-tree")
    assert {"Benign", "C&C", "DDoS"} < {entry["class"] for entry in result["classes"]}
    assert "the latest 10% of the rows" in result["notes"][0]


def test_a_model_of_another_tools_table_refuses_a_capture(data, table):
    original = data / "tables/cicids2017/raw_excerpt_th1.csv.xz"
    for rows, cause in ((table, "measured differently"), (original, "the original CICIDS2017")):
        model = flowwarden.train(rows, detector="stump")
        with pytest.raises(InputError, match=cause):
            flowwarden.predict(data / "captures/mqtt/zeek-mqtt.pcap", model)


def test_normal_readings_are_handed_to_the_sensor_model(data, tmp_path):
    normal, attacked = (data / "tables/batadal" / n for n in ("*03.csv.xz", "dataset04_labelled*"))
    flowwarden.learn(normal, tmp_path / "m")
    verdicts = flowwarden.predict(attacked, tmp_path / "m", keep=["ATT_FLAG"])
    assert set(verdicts["prediction"]) == {"normal", "sensor-anomaly"}
    assert verdicts.filter(ATT_FLAG="1")["is_attack"].mean() > 0.5
    assert (
        flowwarden.evaluate(normal, test=attacked).keys()
        == flowwarden.evaluate(attacked, tmp_path / "m").keys()
    )


def test_a_site_model_is_sent_to_scan(table):
    with pytest.raises(InputError, match="flowwarden scan"):
        flowwarden.predict(table, SiteModel.builtin())

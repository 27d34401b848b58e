"""What is a label, what is a feature, and which classes are normal."""

import numpy as np
import polars as pl
import pytest

import flowwarden
from flowwarden import InputError, TableSettings
from flowwarden.classify.rows.encoding import TableEncoder
from flowwarden.classify.rows.labelled_rows import labelled_rows
from tests.tables.conftest import traffic

LABEL, ROW = pl.col("label"), pl.int_range(pl.len())


@pytest.mark.parametrize(
    ("column", "is_feature"),
    [
        (LABEL != "normal", False),
        (LABEL.rank("dense") * 0.5, False),
        (pl.when(LABEL != "normal").then(pl.lit("alert")), False),
        (
            pl.when(LABEL == "normal")
            .then(pl.lit("Benign"))
            .otherwise(LABEL + (ROW % 2).cast(str)),
            False,
        ),
        ((LABEL == "flood") | (ROW == 0), True),
        (ROW == 599, True),
        (pl.lit(1), True),
    ],
)
def test_a_column_that_only_repeats_the_label_is_no_feature(table, column, is_feature):
    assert ("x" in labelled_rows(table.with_columns(x=column)).features) == is_feature


RANDOM = np.random.default_rng(0)
ELAPSED = RANDOM.exponential(size=600).cumsum()


@pytest.mark.parametrize(
    ("values", "holds"),
    [
        (ELAPSED, "clocks and counters"),
        (ELAPSED + RANDOM.exponential(size=600), "clocks and counters"),  # when flows ended
        (ELAPSED % 200, "clocks and counters"),  # three files
        (RANDOM.integers(9, size=600).cumsum()[::-1], "clocks and counters"),
        (RANDOM.integers(2**16, size=600) * (RANDOM.random(600) < 0.1), "identifiers"),
        (RANDOM.integers(2**32, size=600), "identifiers"),
        (np.sin(ELAPSED / 40), None),
        (RANDOM.normal(size=600).cumsum(), None),
        (np.sort(RANDOM.lognormal(5, 3, 600)), None),
        (RANDOM.lognormal(7, 1, 600).astype(int), None),
        (RANDOM.integers(1500, size=600), None),
    ],
)
def test_a_clock_a_counter_or_an_id_is_known_by_its_values(table, values, holds):
    assert labelled_rows(table.with_columns(x=values)).left_out.get("x") == holds
    quoted = table.with_columns(x=values).cast({"x": pl.String})
    assert labelled_rows(quoted).left_out.get("x") == holds


def test_a_time_finds_the_clocks_of_a_table_in_another_order(table):
    rows = table.with_columns(timestamp=1.7e9 + ELAPSED, x=ELAPSED).sort("rate")
    assert labelled_rows(rows).left_out == {"timestamp": "times", "x": "clocks and counters"}


def test_a_name_with_label_in_it_is_judged_by_its_values(table):
    finer = LABEL.rank("dense") * 2 + ROW % 2
    rows = labelled_rows(table.with_columns(label_code=finer, label_length=ROW % 7))
    assert rows.left_out == {"label_code": "labels"}


def test_a_tool_that_fixes_the_label_is_a_finer_label_but_a_service_is_not(table):
    finer = pl.format("v{}", LABEL.rank("dense") * 2 + ROW % 2)
    columns = {"Tool": finer, "service": finer, "address_family": ROW % 2}
    assert labelled_rows(table.with_columns(**columns)).left_out == {"Tool": "labels"}


@pytest.mark.parametrize("label", ["label_multiclass", "label_binary"])
def test_either_label_of_ciciot2023_hides_the_other(data, label):
    assert labelled_rows(data / "tables/ciciot2023", label).features.width == 39


def test_columns_can_be_dropped_and_kept(cli, table, tmp_path):
    table.with_columns(x=LABEL == "scan", NO=pl.col("rate") / 7).write_csv(tmp_path / "t.csv")
    options = "--detector", "stump", "--drop", "rate", "--drop", "Ports", "--keep", "x"
    cli("train", tmp_path / "t.csv", "-o", tmp_path / "m", *options)
    assert set(flowwarden.load(tmp_path / "m").encoder.columns) == {"bytes", "service", "x", "NO"}


@pytest.mark.parametrize(
    ("classes", "said", "normal"),
    [(["BENIGN", "DoS", "Tried"], "Tried", ["BENIGN", "Tried"]), (["0", "1"], "1", ["1"])],
)
def test_normal_adds_to_the_classes_whose_names_say_so(classes, said, normal):
    frame = pl.DataFrame({"x": np.arange(6) / 7, "label": np.resize(classes, 6)})
    assert labelled_rows(frame, normal=[said]).normal == normal


def test_many_numbers_among_odd_cells_stay_numbers_and_a_cell_is_named(caplog):
    frame = pl.DataFrame({"x": [str(n / 7) if n % 4 else "<0.1" for n in range(100)]})
    encoder = TableEncoder.fit(frame)
    assert encoder.transform(frame).shape == (100, 1)
    assert "'<0.1'" in caplog.text


@pytest.mark.parametrize("detector", ["random-forest", "decision-tree", "lightgbm", "auto"])
def test_tied_scores_do_not_silence_a_detector(detector):
    result = flowwarden.evaluate(traffic(normal=60, flood=30, scan=30), detector=detector)
    assert result["attack_recall"] == 1


def test_a_label_list_may_have_other_columns_and_errs_under_its_own_name(table, tmp_path):
    rows = table.drop("label").with_columns(src_ip=pl.format("10.0.0.{}", (ROW // 500)))
    entries = tmp_path / "list.csv"
    entries.write_text("label,src_ip,analyst\nscan,10.0.0.1,Kim\n")
    model = flowwarden.train(rows, label_list=entries, detector="stump")
    assert model.classes == ["normal", "scan"]
    entries.write_text("label,analyst\nscan,Kim\n")
    with pytest.raises(InputError, match=r"^\S*list.csv: a label list has"):
        flowwarden.train(rows, label_list=entries)


def test_a_named_time_orders_the_split(table):
    rows, said = table.with_columns(t=ROW * 0.5), TableSettings(time="t", time_format="min")
    result = flowwarden.evaluate(rows, detector="stump", table=said)
    assert "the latest 30%" in result["notes"][0]

import gzip
import io
import zipfile
from datetime import datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from xlsxwriter import Workbook

from flowwarden import InputError, TableSettings
from flowwarden.tables.table_reading import read_table
from tests.tables.test_reading import CLEAN, EXPECTED, saved

ARFF = """% A comment
@relation 'rows'
@attribute 'size' integer
@attribute rate real
@attribute label {'normal', 'scan'}
@data
1200,0.5,normal
7,1234.25,'scan'
30,?,normal
"""


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def workbook(**sheets):
    file = io.BytesIO()
    with Workbook(file, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return file.getvalue()


ROWS = [EXPECTED.columns, *EXPECTED.rows()]
FORMATS = {
    "excel": workbook(rows=ROWS),
    "excel with a title": workbook(empty=[], rows=[["Plant 2"], [], *ROWS, ["Total", 1234.75]]),
    "arff": ARFF,
    "compressed arff": gzip.compress(ARFF.encode()),
    "json lines": "\ufeff" + EXPECTED.write_ndjson(),
    "json": EXPECTED.write_json(),
    "zip": zipped(
        {"a/t.csv": CLEAN, "README.txt": "Hello.", "a/plot.png": "\0", "__MACOSX/a/._t.csv": "\0\0"}
    ),
    "zip of two": zipped(
        {"1.csv.gz": gzip.compress(CLEAN[:-11].encode()), "2.csv": "Label,Rate,Size\nnormal,,30\n"}
    ),
    "zipped workbook": zipped({"t.xlsx": workbook(rows=ROWS)}),
}


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_gives_the_clean_table_whatever_its_name(tmp_path, form):
    assert_frame_equal(read_table(saved(tmp_path, FORMATS[form])), EXPECTED, check_dtypes=False)


def test_a_workbook_keeps_every_digit_and_its_times(tmp_path):
    rows = [["when", "x"], [datetime(2024, 3, 4), 1.5e-13], [datetime(2024, 3, 4, 8, 30), 2]]
    path = saved(tmp_path, workbook(cover=[["Read me"]], rows=rows))
    frame = read_table(path, settings=TableSettings(sheet="rows", time="when"))
    assert frame.with_columns(pl.col("when").dt.replace_time_zone(None)).rows() == [
        tuple(row) for row in rows[1:]
    ]
    with pytest.raises(InputError, match="no sheet 'x'; it has cover, rows"):
        read_table(path, settings=TableSettings(sheet="x"))


def test_an_arff_date_is_a_time(tmp_path):
    head = "@relation r\n@attribute 'when' DATE \"yyyy-MM-dd HH:mm\"\n@attribute date real\n@data\n"
    path = saved(tmp_path, head + "'2024-03-04 08:30',2\n")
    ((when, number),) = read_table(path, settings=TableSettings(time="when")).rows()
    assert (when.replace(tzinfo=None), number) == (datetime(2024, 3, 4, 8, 30), 2)


def test_json_as_python_writes_it_may_hold_nan(tmp_path):
    lines = '{"x": NaN, "y": "NaN \\" NaN"}\n{"x": -Infinity, "y": NaN}\n{"x": 2, "y": ""}\n'
    (tmp_path / "t.jsonl").write_text(lines)
    rows = [(None, 'NaN " NaN'), (-1e308, None), (2, "")]
    assert read_table(tmp_path / "t.jsonl").rows() == rows


def test_nested_json_becomes_columns(tmp_path):
    frame = read_table(saved(tmp_path, '{"a": {"b": {"c": 1}}}\n{"d": 2.5}\n'))
    assert frame.to_dicts() == [{"a.b.c": 1, "d": None}, {"a.b.c": None, "d": 2.5}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (FORMATS["excel"][:-30], "damaged"),
        (FORMATS["zip"][:60], "damaged"),
        (ARFF + "1,2,flood\n", "line 10"),
        (EXPECTED.write_ndjson()[:-5], "damaged"),
        (zipped({"README.md": "x"}), "holds no table"),
        (zipped({"in.zip": FORMATS["zip"]}), "inside another"),
        ("Temp \xb0C,b\n1,2\n".encode("cp1252"), "--encoding.*cp1252"),
        (CLEAN.encode("utf-16"), "--encoding utf-16"),
        ('{"a": {"0": 1, "1": 2}, "label": {"0": "x", "1": "y"}}', "orient='records'"),
    ],
    ids=range(9),
)
def test_the_cause_is_named(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read_table(saved(tmp_path, content))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "shift_jis"])
def test_an_encoding_can_be_given(tmp_path, encoding):
    path = saved(tmp_path, ("T \xb0C;b\r\n" + "1,5;\xb0\r\n" * 50_000).encode(encoding))
    frame = read_table(path, settings=TableSettings(encoding=encoding))
    assert (frame.height, frame.unique().to_dicts()) == (50_000, [{"T \xb0C": 1.5, "b": "\xb0"}])
    with pytest.raises(InputError, match="is not ascii text"):
        read_table(path, settings=TableSettings(encoding="ascii"))


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("   1.5   2.0   3\n  10.5  -2.5   4\n-100.5 -20.5  -5\n", [(1.5, 2, 3), (10.5, -2.5, 4)]),
        ("time              a\n2024-03-01 08:00  1\n", [("2024-03-01 08:00", 1)]),
        ('a b c\n"x y" 1 2\n"z"  3\nw 4 5\n', [("x y", 1, 2), ("z", None, 3)]),
        ("a,b\n2.077-,(3)\n1.5,4\n", [(-2.077, -3), (1.5, 4)]),
    ],
)
def test_aligned_columns_and_minus_signs(tmp_path, content, rows):
    assert read_table(saved(tmp_path, content)).rows()[:2] == rows


@pytest.mark.parametrize(
    ("content", "said", "row"),
    [
        ("a;b\n1,234;x\n", {"decimal": ","}, {"a": 1.234, "b": "x"}),
        ("a;b\n1,234;x\n", {"decimal": "."}, {"a": 1234, "b": "x"}),
        ("a:b\n1:2\n", {"separator": ":"}, {"a": 1, "b": 2}),
        ("x,y\n400,410\n1,2\n", {"header": 2}, {"400": 1, "410": 2}),
        ("a,b\nc,d\n", {"header": 0}, {"column_1": "a", "column_2": "b"}),
        ("Flow ID,b\n1,2\n", {"drop": "flow_id"}, {"b": 2}),
    ],
)
def test_what_is_guessed_can_be_said(tmp_path, content, said, row):
    frame = read_table(saved(tmp_path, content), settings=TableSettings(**said))
    assert frame.row(0, named=True) == row


@pytest.mark.parametrize(
    "said",
    [
        *({"encoding": "latin-99"}, {"encoding": "hex"}, {"separator": "ab"}, {"decimal": "x"}),
        *({"time_format": "soon"}, {"interval": "3 moons"}, {"interval": 1, "time": "t"}),
        *({"drop": ["nothing"]}, {"keep": ["nothing"]}, {"time": "nothing"}, {"header": 9}),
    ],
)
def test_a_wrong_setting_names_its_option(tmp_path, said):
    with pytest.raises(InputError, match="--" + next(iter(said)).replace("_", "-")):
        read_table(saved(tmp_path, CLEAN), settings=TableSettings(**said))


@pytest.mark.parametrize("header", ["device", "Sensor ID", "deviceId", "id", "host_name"])
@pytest.mark.parametrize("names", [["007", "12"], ["1.1", "1.10"]])
def test_names_that_look_like_numbers_keep_their_spelling(tmp_path, header, names):
    rows = [[header, "fluid"], *([name, name] for name in names)]
    (tmp_path / "a.csv").write_text("\n".join(map(",".join, rows)))
    (tmp_path / "a.xlsx").write_bytes(workbook(rows=rows))
    for path in tmp_path.iterdir():
        table = read_table(path)
        assert table.to_dict(as_series=False) == {header: names, "fluid": list(map(float, names))}


def test_plain_numbers_under_such_a_header_stay_numbers(tmp_path):
    (tmp_path / "a.csv").write_text("id,sensor\n1,2.50\n2,0.25\n")
    assert read_table(tmp_path / "a.csv").rows() == [(1, 2.5), (2, 0.25)]


@pytest.mark.parametrize("form", ["// rows\n{}\n{}\n", "```json\n{}\n{}\n```\n", "{}\r{}\r"])
def test_json_lines_among_remarks_or_with_other_line_ends(tmp_path, form):
    (tmp_path / "a.jsonl").write_text(form.format('{"a":1,"b":"#"}', '{"a":NaN,"b":"//"}'))
    assert read_table(tmp_path / "a.jsonl").rows() == [(1, "#"), (None, "//")]


def test_a_bad_line_of_json_is_named(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"a":1}\n\n{"a":2,}\n')
    with pytest.raises(InputError, match="line 3 is not JSON"):
        read_table(tmp_path / "a.jsonl")

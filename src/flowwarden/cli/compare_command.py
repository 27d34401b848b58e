from typing import Annotated

import typer

from flowwarden.cli import table_options as options
from flowwarden.cli.metric_tables import print_json, print_rows
from flowwarden.cli.options import AsJson, Inputs, Seed
from flowwarden.reports.result_wording import with_intervals
from flowwarden.tables.table_settings import GUESS, TableSettings


@options.with_table_options()
def compare(
    inputs: Inputs,
    detector: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help=f"{options.DETECTORS} May be repeated. Default: the first seven."
        ),
    ] = None,
    test: options.Test = None,
    test_share: options.TestShare = 0.3,
    label: options.Label = None,
    normal: options.Normal = None,
    label_list: options.LabelList = None,
    false_alarms: options.FalseAlarms = 0.01,
    seed: Seed = 0,
    repeats: options.Repeats = 1,
    features: options.Features = None,
    leave_out: options.LeaveOut = None,
    report: options.ReportFile = None,
    as_json: AsJson = False,
    table: TableSettings = GUESS,
) -> None:
    """Train several detectors on one split, at one false-alarm rate, and score them side by side.

    Example: flowwarden compare flows.csv --detector auto --detector dbn --report compared.html
    """
    from flowwarden.api.evaluate import compare

    compared = compare(
        inputs,
        [name.strip() for names in detector or () for name in names.split(",")],
        test=test or None,
        test_share=test_share,
        label=label,
        normal=normal or (),
        label_list=label_list,
        false_alarms=false_alarms,
        seed=seed,
        repeats=repeats,
        features=features,
        leave_out=leave_out or (),
        table=table,
        report=report,
    )
    rows = compared.to_dicts()
    if as_json:
        print_json(rows)
    else:
        print_rows([with_intervals(row) for row in rows])

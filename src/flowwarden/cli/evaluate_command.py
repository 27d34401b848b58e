from pathlib import Path
from typing import Annotated

import typer

from flowwarden.cli import table_options as options
from flowwarden.cli.metric_tables import print_json, print_result
from flowwarden.cli.options import AsJson, Inputs, Seed
from flowwarden.tables.table_settings import GUESS, TableSettings


@options.with_table_options()
def evaluate(
    inputs: Inputs,
    model: Annotated[
        Path | None, typer.Option(help="Test this model on all of INPUT, and train none.")
    ] = None,
    test: options.Test = None,
    test_share: options.TestShare = 0.3,
    label: options.Label = None,
    normal: options.Normal = None,
    label_list: options.LabelList = None,
    detector: options.Detector = "auto",
    false_alarms: options.FalseAlarms = 0.01,
    seed: Seed = 0,
    repeats: options.Repeats = 1,
    features: options.Features = None,
    leave_out: options.LeaveOut = None,
    report: options.ReportFile = None,
    as_json: AsJson = False,
    table: TableSettings = GUESS,
) -> None:
    """Score a model on labelled rows; or train one, and score it on rows held out.

    Example: flowwarden evaluate KDDTest+.txt --model kdd.fwm --report kdd.html
    """
    from flowwarden.api.evaluate import evaluate

    result = evaluate(
        inputs,
        model,
        test=test or None,
        test_share=test_share,
        label=label,
        normal=normal or (),
        label_list=label_list,
        detector=detector,
        false_alarms=false_alarms,
        seed=seed,
        repeats=repeats,
        features=features,
        leave_out=leave_out or (),
        table=table,
        report=report,
    )
    (print_json if as_json else print_result)(result)

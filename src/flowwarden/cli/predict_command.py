from pathlib import Path
from typing import Annotated

import typer

from flowwarden.cli.options import Inputs, Output
from flowwarden.cli.table_options import with_table_options
from flowwarden.tables.table_settings import GUESS, TableSettings


@with_table_options("keep")
def predict(
    inputs: Inputs,
    model: Annotated[Path, typer.Option(help="A model from `train`, or from `learn` on a table.")],
    output: Output,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Copy this column to the output. May be repeated."),
    ] = None,
    table: TableSettings = GUESS,
) -> None:
    """Write prediction, is_attack and score for each row, as .parquet, .csv or .jsonl.

    Example: flowwarden predict KDDTest+.txt --model kdd.fwm -o predictions.csv
    """
    from flowwarden.api.predict import write_predictions

    write_predictions(inputs, model, output, keep=keep or (), table=table)

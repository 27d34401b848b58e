"""Arguments of the commands that work on labelled rows."""

from pathlib import Path
from typing import Annotated

import typer

Label = Annotated[
    str | None,
    typer.Option(
        metavar="COL",
        help="The column of classes, if its name is unusual; or `file` or `folder`, to label rows "
        "by those names.",
    ),
]
Normal = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="A class that is not an attack. May be repeated."),
]
LabelList = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="Label rows from a table of label, src_ip, dst_ip, start and end."
    ),
]
DETECTORS = (
    "auto, rbm, dbn, mayfly-elm, online-elm, autoencoder-nb, lightgbm, or a baseline such as "
    "random-forest."
)
Detector = Annotated[str, typer.Option(metavar="NAME", help=DETECTORS)]
FalseAlarms = Annotated[
    float, typer.Option(metavar="RATE", help="The share of normal rows that may be called attacks.")
]
Test = Annotated[
    list[str] | None,
    typer.Option(metavar="INPUT", help="Test on these rows, not on a held-out part of INPUT."),
]
TestShare = Annotated[float, typer.Option(metavar="SHARE", help="The part held out for testing.")]
ReportFile = Annotated[
    Path | None, typer.Option("--report", "--output", "-o", help="Write an HTML report here.")
]

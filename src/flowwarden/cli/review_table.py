"""`review TABLE`: labelling the rows that teach the most, in the terminal."""

import time
from pathlib import Path

from flowwarden.api.review import TableReview
from flowwarden.cli.prompts import Command, ask, say
from flowwarden.errors import InputError
from flowwarden.io.files import STDIN, expand
from flowwarden.tables.column_wording import listed
from flowwarden.tables.table_reading import read_table
from flowwarden.tables.table_settings import TableSettings
from flowwarden.tables.table_writing import check_table_output
from flowwarden.text import counted

SECONDS_BETWEEN_SAVES = 15


def open_review(
    inputs: list[str],
    output: Path,
    label: str | None,
    normal: str | None,
    seed: int,
    table: TableSettings,
) -> TableReview:
    """Where the output holds the answers of an earlier review, go on from those."""
    files = expand(inputs)
    if STDIN in files:
        raise InputError("standard input is needed for your answers; name the table's file")
    check_table_output(output, files)
    frame = read_table(files, settings=table)
    if output.expanduser().exists():
        earlier = read_table(output)
        if earlier.height != frame.height or set(earlier.columns) - {*frame.columns, "label"}:
            raise InputError(f"{output}: exists, and is not a copy of this table; name another")
        say(f"Going on from the answers in {output}.")
        frame = earlier
    return TableReview(
        frame, label, [normal] if normal else [], seed, settings=TableSettings(keep=table.keep)
    )


def review_table(review: TableReview, output: Path) -> None:
    saved: dict[int, str] = {}
    due = time.monotonic() + SECONDS_BETWEEN_SAVES
    try:
        while _ask_once(review):
            if review.answers != saved and time.monotonic() > due:
                review.save(output)
                saved, due = dict(review.answers), time.monotonic() + SECONDS_BETWEEN_SAVES
    finally:
        if review.answers != saved:
            review.save(output)
    if review.answers:
        say(f"{counted(len(review.answers), 'answer')} saved in {output}, for `train`.")
    else:
        say("No answers were given.")
    if doubted := [str(row + 1) for row in review.doubted()]:
        say(f"Rows whose labels contradict their neighbours: {listed(doubted, 20)}.")


def _ask_once(review: TableReview) -> bool:
    """False when the review is over."""
    row = review.question()
    if row is None:
        say("No unlabelled row is left to ask about.")
        return False
    _show(review, row)
    kinds = [name for name in review.classes if name != review.normal]
    match ask(kinds, normal=f"n {review.normal}"):
        case Command.QUIT:
            return False
        case Command.SKIP:
            review.skip(row)
        case Command.UNDO:
            say("There is nothing to undo." if review.undo() is None else "Undone.")
        case answer:
            try:
                name = review.answer(row, answer if isinstance(answer, str) else review.normal)
                say(f"Row {row + 1} is labelled {name}.")
            except InputError as error:
                say(f"Not saved: {error}.")
    say("")
    return True


def _show(review: TableReview, row: int) -> None:
    guess = review.guess(row)
    say(f"Row {row + 1}" + (f", perhaps {guess[0]} ({guess[1]:.0%})" if guess else "") + ":")
    cells = review.notable(row)
    for name, value in cells.items():
        text = f"{value:,.6g}" if isinstance(value, float) else "" if value is None else str(value)
        say(f"    {name:{max(map(len, cells))}}  {text[:80]}")

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from flowwarden.cli.options import AsJson
from flowwarden.text import printable


def blocks(
    state: Annotated[Path, typer.Option(help="The folder of a `watch`.")],
    lift: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="End its block now. Or a block's number, or `all`."),
    ] = None,
    approve: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Put in force a block that waits.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List who is blocked and who was spared, and lift or approve a block.

    Example: flowwarden blocks --state /var/lib/flowwarden/eth1 --lift 203.0.113.9
    """
    from flowwarden.api import blocking as api

    if lift is not None:
        typer.echo(f"Lifted: {', '.join(api.lift_block(state, lift)) or 'none'}.", err=True)
    if approve is not None:
        api.approve_block(state, approve)
    rows = api.blocks(state)
    if as_json:
        typer.echo(json.dumps(rows, indent=2))
    elif not rows:
        typer.echo("No blocks.")
    else:
        typer.echo(f"{'block':>5}  {'state':7}  {'address':15}  {'until (UTC)':19}  incident")
        for row in rows:
            typer.echo(printable(_row(row)))


def _row(block: dict[str, Any]) -> str:
    until = block["decided"] if block["state"] == "lifted" else block["expires"]
    until = "" if block["state"] == "spared" else until[:19].replace("T", " ")
    by = block["decided_by"] and f"by {block['decided_by']}"
    approval = block["state"] == "lifted" and block["approved_by"]
    lag = "not enforced" if block["state"] == "active" else "still enforced"
    lag = "perhaps enforced" if block["is_blocked"] is None else lag
    remarks = (
        block["blocker"],
        f"declined {by}" if block["declined"] else by,
        approval and f"approved by {approval}",
        block["why"],
        block["problem"] and f"{lag}: {block['problem']}",
    )
    notes = "; ".join(filter(None, remarks))
    return (
        f"{block['id']:5}  {block['state']:7}  {block['address']:15}  {until:19}  "
        f"{block['incident']}  {block['summary']} ({notes})"
    )

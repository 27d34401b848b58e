import shutil
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from flowwarden.cli.display import print_all
from flowwarden.io.files import replacing

RECORDINGS = Path(__file__).parent.parent / "data" / "demo"
# By the site's name: how the names of its recordings begin, and what it is.
PLANTS = {
    "factory": ("", "a small plant on MQTT"),
    "waterworks": ("water-", "a waterworks on Modbus, S7 and IEC 104"),
}


def demo(
    console: Annotated[
        bool, typer.Option("--console", help="Then open them in a browser.")
    ] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Of the console; 0 takes any.")] = 0,
    save: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", file_okay=False, help="Only write the recordings here, to practise on."
        ),
    ] = None,
) -> None:
    """Learn two recorded plants, scan a later recording of each, and show the incidents.

    Example: flowwarden demo --console
    """
    if save and console:
        raise typer.BadParameter("give --save or --console, not both")
    if save:
        _save_recordings(save)
    else:
        _run(console, port)


def _save_recordings(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, (prefix, _) in PLANTS.items():
        for which in ("normal", "attacked"):
            path = folder / f"{name}-{which}.pcap.zst"
            with replacing(path) as scratch:
                shutil.copyfile(RECORDINGS / f"{prefix}{which}.pcap.zst", scratch)
            typer.echo(f"Wrote {path}.", err=True)


def _run(console: bool, port: int) -> None:
    from flowwarden.api.learn import learn
    from flowwarden.api.scan import find_incidents

    with tempfile.TemporaryDirectory(prefix="flowwarden-demo-") as folder:
        state = Path(folder, "state") if console else None
        for name, (prefix, what) in PLANTS.items():
            typer.secho(f"Learning {what} from its ordinary traffic", bold=True, err=True)
            model = learn(RECORDINGS / f"{prefix}normal.pcap.zst")
            typer.secho("\nScanning a later recording of it", bold=True, err=True)
            (site := Path(folder, "site.toml")).write_text(f'[site]\nname = "{name}"\n', "utf-8")
            attacked = RECORDINGS / f"{prefix}attacked.pcap.zst"
            incidents = find_incidents(attacked, model, state=state, config=site)
            typer.echo(err=True)
            print_all(incidents)
            typer.echo(err=True)
        typer.echo("Next, try your own traffic: flowwarden scan CAPTURE", err=True)
        if state:
            from flowwarden.console.server import serve

            serve(state, port=port, open_browser=True)

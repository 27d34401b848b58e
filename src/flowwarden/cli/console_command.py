from pathlib import Path
from typing import Annotated

import typer

from flowwarden.cli.options import Config


def console(
    state: Annotated[Path, typer.Option(metavar="DIR", help="The folder of `watch` or `scan`.")],
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="By default 8470, or a free one if that is taken."),
    ] = None,
    browser: Annotated[bool, typer.Option("--open", help="Open it in a browser.")] = False,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any other lets other machines in.")
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A DNS name that it may be called by.")
    ] = None,
    certificate: Annotated[
        Path | None, typer.Option(help="Serve HTTPS with this PEM file.")
    ] = None,
    key: Annotated[Path | None, typer.Option(help="Its key, if that is a separate file.")] = None,
    behind_proxy: Annotated[
        bool, typer.Option("--behind-proxy", help="A proxy in front of it provides TLS.")
    ] = False,
    config: Config = None,
) -> None:
    """Look into incidents and teach the detector, in a browser.

    Example: flowwarden console --state site --open
    """
    from flowwarden.api.site_settings import declare_devices
    from flowwarden.console.server import Exposure, serve

    declare_devices(state, config)
    exposure = Exposure(host, allow_host or (), certificate, key, behind_proxy)
    serve(state, port, browser, exposure, config)

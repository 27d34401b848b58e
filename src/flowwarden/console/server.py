"""Serving the console."""

import gc
import logging
import os
import re
import socket
import ssl
import threading
import webbrowser
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from flowwarden.console.app import create_app
from flowwarden.console.guard import NEEDS_TLS, Guard, needs_tls, new_token
from flowwarden.errors import InputError
from flowwarden.io.files import PathLike
from flowwarden.site.site_file import read_site_file
from flowwarden.store.accounts import has_accounts
from flowwarden.store.database import open_store

USUAL_PORT = 8470
TOKEN_VARIABLE = "FLOWWARDEN_CONSOLE_TOKEN"
log = logging.getLogger("flowwarden")


@dataclass(frozen=True)
class Exposure:
    """Who can reach the console. By default, this machine alone."""

    host: str = "127.0.0.1"
    names: Iterable[str] = ()  # by which browsers may ask for it
    certificate: Path | None = None  # PEM; with the key, unless that is in a file of its own
    key: Path | None = None
    is_behind_proxy: bool = False  # which provides TLS


def serve(
    state: PathLike,
    port: int | None = None,
    open_browser: bool = False,
    exposure: Exposure | None = None,
    site_file: PathLike | None = None,
) -> None:
    """Print the console's address, and serve a state folder until interrupted.

    With no port it takes the usual one or, if that is in use, any that is free.
    """
    exposure = exposure or Exposure()
    guard = Guard(_token(), frozenset(name.lower() for name in (exposure.host, *exposure.names)))
    app = create_app(state, guard, read_site_file(site_file) if site_file else None)
    config = _configure(app, exposure)
    with closing(open_store(state)) as store:
        uses_token, must_encrypt = not has_accounts(store), needs_tls(store)
    with _listen(exposure.host, port) as listener:
        # Connections inherit this. Without it, a response's body waits 40 ms behind its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        is_local = ip_address(listener.getsockname()[0]).is_loopback
        guard.is_in_the_clear = not (is_local or config.is_ssl or exposure.is_behind_proxy)
        if guard.is_in_the_clear and must_encrypt:
            raise InputError(NEEDS_TLS)
        if guard.is_in_the_clear:
            log.warning(
                "Other machines can reach this console, and its token and pages travel "
                "unencrypted. Give it a --certificate, or leave out --host and use an SSH tunnel."
            )
        address = _address(listener, config.is_ssl, exposure.names)
        which = ", which holds its token" * uses_token
        log.info("The console is at this address%s. Ctrl-C stops it.", which)
        print(address + f"#token={guard.token}" * uses_token, flush=True)
        if open_browser and _has_screen():
            guard.ticket = new_token()
            link = address + f"#token={guard.ticket}" * uses_token
            threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()
        gc.freeze()  # or a collection now and then would pause a request to visit every module
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _token() -> str:
    token = os.environ.get(TOKEN_VARIABLE) or new_token()
    if not re.fullmatch(r"[\w-]{20,200}", token, re.ASCII):
        raise InputError(f"{TOKEN_VARIABLE} must be 20 to 200 letters, digits, - or _")
    return token


def _has_screen() -> bool:
    """Without one, `webbrowser` would start a text browser in the user's terminal."""
    on_linux = os.name == "posix" and os.uname().sysname == "Linux"
    return not on_linux or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def _configure(app: FastAPI, exposure: Exposure) -> uvicorn.Config:
    if exposure.key and not exposure.certificate:
        raise InputError("--key needs --certificate")
    config = uvicorn.Config(
        app,
        log_level="error",
        server_header=False,
        proxy_headers=exposure.is_behind_proxy,  # believed only from loopback
        ws="none",
        timeout_keep_alive=30,  # so that a busy site need not shake hands again
        timeout_graceful_shutdown=2,
        ssl_certfile=exposure.certificate,
        ssl_keyfile=exposure.key,
    )
    try:
        config.load()
    except (ssl.SSLError, OSError) as error:
        raise InputError(
            f"{exposure.certificate}: cannot be read as a PEM certificate with its key ({error})"
        ) from error
    return config


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    if port is None:
        with suppress(OSError):
            return socket.create_server((host, USUAL_PORT), family=family)
    try:
        return socket.create_server((host, port or 0), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise InputError(
            f"cannot listen on {host}, port {port or 'any'}: {cause}; try another --host or --port"
        ) from error


def _address(listener: socket.socket, is_encrypted: bool, names: Iterable[str]) -> str:
    """A console that listens on every address goes by the name that its certificate should have."""
    host, port = listener.getsockname()[:2]
    if ip_address(host).is_unspecified:
        host = next(iter(names), "localhost")
    scheme = "https" if is_encrypted else "http"
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}/"

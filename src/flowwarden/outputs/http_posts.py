"""An HTTP POST that has a deadline, and that the judge knows as our own traffic."""

import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit

from flowwarden.outputs.own_traffic import OwnTraffic

LONGEST_RETRY_AFTER = 3600  # seconds


def connection_to(
    url: str, proxy: str | None, tls: Callable[[], ssl.SSLContext], own: OwnTraffic, timeout: float
) -> HTTPConnection:
    """It connects at the first `post`, and may be used again while it has a `sock`."""
    parts, via = urlsplit(url), urlsplit(proxy or "")
    server = (parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80))
    host, port = (via.hostname, via.port or 80) if via.hostname else server
    options: dict[str, Any] = {"timeout": timeout, "source_address": own.source_for(host, port)}
    connection = (
        HTTPSConnection(host, port, context=tls(), **options)
        if parts.scheme == "https"
        else HTTPConnection(host, port, **options)
    )
    if proxy:
        connection.set_tunnel(*server)
    return connection


def post(
    connection: HTTPConnection, target: str, body: bytes, headers: dict[str, str], most: int
) -> tuple[HTTPResponse, bytes]:
    """The reply, and at `most` so many bytes of its body. It follows no redirect.

    The timeout is one deadline for it all: a socket's own starts anew with every byte.
    """
    is_late, link, seconds = threading.Event(), None, connection.timeout or 0

    def cut_off() -> None:
        is_late.set()
        with suppress(OSError):
            if current := link or connection.sock:
                socket.socket.shutdown(current, socket.SHUT_RDWR)

    timer = threading.Timer(seconds, cut_off)
    timer.daemon = True
    timer.start()
    try:
        if not connection.sock:
            connection.connect()
        link = connection.sock  # The connection forgets it once the reply's headers are in.
        if not is_late.is_set():
            connection.request("POST", target, body, {"User-Agent": "flowwarden"} | headers)
            with connection.getresponse() as reply:
                if not is_late.is_set():  # Headers that were cut off look complete.
                    with suppress(OSError, HTTPException):  # The status may say it all.
                        return reply, reply.read(most)
                    return reply, b""
    except (OSError, HTTPException) as error:
        if isinstance(error, OSError) and not is_late.is_set():
            raise
        if not is_late.is_set():
            raise ConnectionError("the server gave no proper HTTP reply") from error
    finally:
        timer.cancel()
    raise TimeoutError(f"the server gave no whole reply within {seconds} seconds")


def retry_after(value: str) -> float:
    """Seconds or a date (RFC 9110, 10.2.3), as seconds from now. 0 if it is neither."""
    try:
        date = parsedate_tz(value)
        seconds = mktime_tz(date) - time.time() if date else float(value)
    except (ValueError, OverflowError):
        return 0
    return min(seconds, LONGEST_RETRY_AFTER) if seconds > 0 else 0

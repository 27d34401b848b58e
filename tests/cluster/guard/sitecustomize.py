"""On a process's path, this notes each address that it uses, and stops any but loopback's."""

import os
import sys


def _check(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto"):
        host = arguments[1][0] if isinstance(arguments[1], tuple) else None
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = arguments[0]
    else:
        return
    if host is not None:
        with open(os.environ["ADDRESS_LOG"], "a") as log:  # noqa: PTH123
            print(os.getpid(), event, host or "anywhere", file=log)
        if host != "127.0.0.1":
            raise PermissionError(f"{event} for {host!r}")


sys.addaudithook(_check)

"""A broker's log: `scan` of a million lines, and how soon `watch` reports a guesser."""

import json
import os
import random
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count, islice
from pathlib import Path
from queue import SimpleQueue
from subprocess import DEVNULL, PIPE, Popen
from tempfile import TemporaryDirectory
from threading import Thread

from benchmarks.measure import FLOWWARDEN, WORK, print_table, run
from tests.logs.brokers import Client, mosquitto

LINES, CLIENTS, START = 1_000_000, 2000, 1_700_000_000
Lines = Callable[[random.Random], Iterator[str]]


def client(number: int) -> tuple[str, str]:
    return f"10.1.{number // 250}.{number % 250 + 1}", f"sensor-{number:04}"


def login(second: int, number: int, port: int) -> Iterator[str]:
    address, name = client(number)
    yield f"{second}: New connection from {address}:{port} on port 8883."
    yield f"{second}: New client connected from {address}:{port} as {name} (p2, c1, k60, u'plant')."


def mosquitto_default(rng: random.Random) -> Iterator[str]:
    """Devices that wake, log in and leave. Every line opens or ends something."""
    for visit in count():
        second, number = START + visit // 30, rng.randrange(CLIENTS)
        yield from login(second, number, rng.randrange(32768, 61000))
        yield f"{second}: Client {client(number)[1]} disconnected."


def mosquitto_all(rng: random.Random) -> Iterator[str]:
    """Devices that stay connected and publish to one subscriber."""
    for number in range(CLIENTS):
        yield from login(START + number // 30, number, 40000)
    for message in count():
        second, name, id_ = (
            START + 70 + message // 200,
            client(rng.randrange(CLIENTS))[1],
            message % 65536,
        )
        details = f"(d0, q1, r0, m{id_}, 'plant/{name}', ... ({rng.randrange(20, 90)} bytes))"
        yield f"{second}: Received PUBLISH from {name} {details}"
        yield f"{second}: Sending PUBLISH to historian {details}"
        yield f"{second}: Sending PUBACK to {name} (m{id_}, rc0)"


def emqx_json(rng: random.Random) -> Iterator[str]:
    """The same at the level debug."""
    for message in count():
        address, name = client(rng.randrange(CLIENTS))
        entry = {"time": START * 10**6 + message * 5000, "level": "debug", "clientid": name}
        entry |= {"peername": f"{address}:40000", "tag": "MQTT"}
        details = f"Topic=plant/{name}, PacketId={message % 65536}, Payload(hidden)=******"
        yield json.dumps(entry | {"msg": "raw_bin_received", "size": 60})
        yield json.dumps(
            entry | {"msg": "mqtt_packet_received", "packet": f"PUBLISH(Q1, R0, D0, {details})"}
        )
        yield json.dumps(
            entry | {"msg": "mqtt_packet_sent", "packet": "PUBACK(Q0, R0, D0, PacketId=1)"}
        )


def generated(lines: Lines) -> Path:
    if not (path := WORK / f"{lines.__name__}.log").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(islice(lines(random.Random(0)), LINES)) + "\n")
    return path


def seconds_to_the_webhook(*other_sources: str) -> float:
    """From the first of eight guesses a second at a real Mosquitto, until `watch` has posted."""
    posts: SimpleQueue[float] = SimpleQueue()

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            if (
                json.loads(self.rfile.read(int(self.headers["Content-Length"])))["kind"]
                == "brute-force"
            ):
                posts.put(time.monotonic())
            self.send_response_only(204)
            self.end_headers()

    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        port = stack.enter_context(
            mosquitto(shutil.which("mosquitto") or "/usr/sbin/mosquitto", folder)
        )
        hook = stack.enter_context(HTTPServer(("127.0.0.1", 0), Webhook))
        Thread(target=hook.serve_forever, daemon=True).start()
        stack.callback(hook.shutdown)
        (site := folder / "site.toml").write_text(
            f'[[webhook]]\nurl = "http://127.0.0.1:{hook.server_port}/"'
        )
        command = [*FLOWWARDEN, "watch", folder / "mosquitto.log", *other_sources, "--config", site]
        command += [
            "--state",
            folder / "state",
            *["--filter", f"tcp port {port}"] * len(other_sources),
        ]
        watch = stack.enter_context(Popen(command, stdout=DEVNULL, stderr=PIPE, text=True))
        stack.callback(watch.terminate)
        next(line for line in watch.stderr or () if line.startswith("Watching"))
        began = time.monotonic()
        while posts.empty() and time.monotonic() < began + 30:
            Client(port, 66).log_in("guesser", f"guess-{time.monotonic()}").leave()
            time.sleep(1 / 8)
        return posts.get_nowait() - began


def main() -> None:
    rows = []
    for lines in (mosquitto_default, mosquitto_all, emqx_json):
        result = run(*FLOWWARDEN, "scan", generated(lines))
        rows.append(
            [
                lines.__name__,
                f"{result.seconds:.1f}",
                f"{result.cpu_seconds:.1f}",
                f"{result.megabytes:.0f}",
            ]
        )
    print_table(["Log", "Seconds", "CPU seconds", "Peak MB"], rows)
    sources = (
        {"the log": (), "the log and loopback": ("lo",)} if os.geteuid() == 0 else {"the log": ()}
    )
    print_table(
        ["Watching", "Seconds to the webhook, slowest of three"],
        (
            [name, f"{max(seconds_to_the_webhook(*more) for _ in range(3)):.1f}"]
            for name, more in sources.items()
        ),
    )


if __name__ == "__main__":
    main()

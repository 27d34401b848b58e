"""Five MQTT clients, each making sessions that end ordinarily, refused or broken off.

Every function runs on a host of the lab.
"""

import json
import random
import subprocess
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from flowwarden.records import Ending
from lab import wire
from lab.brokers import Broker
from lab.devices import new_client
from lab.network import program
from lab.site import PASSWORD
from lab.transport import Transport

_DISCONNECT, _PING = wire.message(0xE0, b""), wire.message(0xC0, b"")
_QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
_TIMEOUT = 10


@dataclass(frozen=True)
class Session:
    broker: str
    transport: Transport
    certificate: str
    user: str
    ending: Ending
    client_id: str
    password: str
    version: int
    qos: int
    bodies: list[str]
    malformed: bytes
    style: int  # Each client has a few ways to behave, and takes this modulo their number.

    @classmethod
    def random(cls, broker: Broker, user: str, ending: Ending, chance: random.Random) -> "Session":
        guess = "x" * chance.randint(3, 30)
        count = chance.choice((1, 1, 2, 6)) if ending == Ending.ORDINARY else chance.choice((0, 2))
        return cls(
            broker.address,
            broker.transport,
            str(broker.pem),
            user,
            ending,
            client_id=f"c{chance.getrandbits(chance.randint(24, 80)):x}",
            password=guess if ending == Ending.REFUSED else PASSWORD,
            version=chance.choice((4, 5)) if broker.transport.broker == "mosquitto" else 4,
            qos=chance.randrange(2),
            bodies=["7" * round(2 ** chance.uniform(0, 10)) for _ in range(count)],
            malformed=_malformed(chance),
            style=chance.randrange(60),
        )


def _malformed(chance: random.Random) -> bytes:
    """A topic that is longer than its message. Unlike much else, every broker hangs up on it."""
    return wire.message(0x30, b"\x40\x00" + bytes(int(2 ** chance.uniform(0, 9)) - 1))


def script(session: Session) -> None:
    """A socket of Python's, used as attack tools and careless programs use one."""
    address, style = (session.broker, session.transport.port), session.style % 6
    login = wire.connect(session.client_id, session.user, session.password)
    publishes = [wire.publish("plant/test", body.encode()) for body in session.bodies]
    with suppress(OSError), ExitStack() as stack:
        peer = stack.enter_context(session.transport.connect(address, _TIMEOUT))
        peer.sendall(login)
        if session.ending == Ending.REFUSED:
            if style == 0:
                peer.sendall(wire.publish("plant/test", b"early"))
            peer.recv(64)
            if style == 1:
                peer.sendall(wire.subscribe("#"))
            if style < 4:
                peer.recv(64)
            return
        peer.recv(64)
        is_idle = style == 0 or (style == 4 and session.qos)
        if session.ending == Ending.ORDINARY and is_idle:
            publishes = []
        for publish in publishes:
            peer.sendall(publish)
        if session.ending == Ending.BROKEN_OFF:
            time.sleep((0, 0, 0, 0.02, 0.3, 1.5)[style])
            peer.sendall(session.malformed)
            while peer.recv(64):
                pass
        elif style < 3:
            peer.sendall(_DISCONNECT)
            if style == 2:
                peer.recv(64)
        elif style == 3:
            peer.sendall(_PING)
            peer.recv(64)
        elif style == 4:  # The same device comes back, and the broker drops its old session.
            time.sleep(0.3 + session.style / 30)
            again = stack.enter_context(session.transport.connect(address, _TIMEOUT))
            again.sendall(login)
            again.recv(64)
            peer.recv(64)
            again.sendall(_DISCONNECT)


def paho(session: Session) -> None:
    client = new_client(session.user, session.client_id, session.version, [], session.transport)
    client.username_pw_set(session.user, session.password)
    client.connect(session.broker, session.transport.port)
    deadline, is_hasty = time.monotonic() + _TIMEOUT, session.style % 4 == 0

    def loop_until(condition) -> None:
        while not condition() and time.monotonic() < deadline and not client.loop(0.05):
            pass

    if not (is_hasty and session.ending == Ending.ORDINARY):
        loop_until(client.is_connected)
    if session.ending == Ending.REFUSED:
        return
    for body in session.bodies:
        sent = client.publish("plant/test", body, 0 if is_hasty else session.qos)
        loop_until(sent.is_published)
    if session.ending == Ending.BROKEN_OFF:
        client.socket().send(session.malformed)
    else:
        client.disconnect()
    loop_until(lambda: False)


def mosquitto_pub(session: Session) -> None:
    """It cannot be made to send anything malformed."""
    transport = session.transport
    if session.ending == Ending.BROKEN_OFF or transport.websockets:
        return
    options = {
        "-h": session.broker,
        "-u": session.user,
        "-P": session.password,
        "-i": session.client_id,
        "-V": "5" if session.version == 5 else "311",
        "-q": session.qos,
        "-t": "plant/test",
        "-m": "".join(session.bodies) or "7",
        "--cafile": session.certificate,
        "--tls-version": f"tlsv{transport.tls}",
    }
    words = [str(word) for pair in options.items() for word in pair]
    command = [program("mosquitto_pub"), "-p", str(transport.port), "--insecure", *words]
    subprocess.run(command, check=False, timeout=_TIMEOUT, **_QUIET)


def gnutls(session: Session) -> None:
    """Another library's handshake and goodbye, round the same bytes as `script`."""
    if session.transport.websockets:
        return
    priority = f"NORMAL:-VERS-ALL:+VERS-TLS{session.transport.tls}"
    options = ("--insecure", "--logfile=/dev/null", f"--priority={priority}")
    command = [program("gnutls-cli"), *options, f"--port={session.transport.port}", session.broker]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with suppress(BrokenPipeError), subprocess.Popen(command, bufsize=0, **pipes) as process:
        process.stdin.write(wire.connect(session.client_id, session.user, session.password))
        process.stdout.read(4)
        if session.ending != Ending.REFUSED:
            messages = [wire.publish("plant/test", body.encode()) for body in session.bodies]
            last = _DISCONNECT if session.ending == Ending.ORDINARY else session.malformed
            for message in (*messages, last):
                process.stdin.write(message)
                time.sleep(0.02)
        if session.ending != Ending.ORDINARY:
            process.stdout.read()


def mqtt_js(sessions: list[Session]) -> None:
    """All in one process. Node must find the package `mqtt`, as through NODE_PATH."""
    transport = sessions[0].transport
    scheme = "wss" if transport.websockets else "mqtts"
    listed = [vars(s) | {"transport": None, "malformed": s.malformed.hex()} for s in sessions]
    url = f"{scheme}://{sessions[0].broker}:{transport.port}/mqtt"
    plan = json.dumps({"url": url, "tls": f"TLSv{transport.tls}", "sessions": listed})
    command = [program("node"), Path(__file__).with_name("session_client.js")]
    subprocess.run(command, input=plan, text=True, check=True, timeout=_TIMEOUT * len(sessions))

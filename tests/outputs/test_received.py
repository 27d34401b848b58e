"""Delivered means received: by real programs, where Debian has them."""

import getpass
import json
import math
import socket
import subprocess
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from email.utils import formatdate

import pytest
from paho.mqtt import client as paho

from flowwarden.incidents.incident import Incident, Reason
from flowwarden.outputs import http_posts, webhook
from flowwarden.outputs.eve import to_eve
from lab.receivers import free_port, wait_for
from tests.store.samples import NOON, incident

PLOT = [((NOON + second) * 10**9, 40, 0, 2.5) for second in range(200)]
LARGE = incident("large", reasons=[Reason("refused", 40, 0, "Many.", series=PLOT)])
TRUSTING = 'ca_file = "cert.pem"\n'
KNOWN = TRUSTING + 'cert_file = "cert.pem"\nkey_file = "key.pem"\n'


@contextmanager
def running(command, port, folder, **options):
    def listens():
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, **options) as server:
        try:
            wait_for(listens)
            yield server
        finally:
            server.terminate()


@contextmanager
def serving(handle):
    """A TCP server that gives each connection to `handle`. Yields its port."""

    def accept():
        with suppress(OSError):
            while True:
                with server.accept()[0] as link, suppress(OSError):
                    handle(link)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=accept, daemon=True).start()
        yield server.getsockname()[1]
        server.shutdown(socket.SHUT_RDWR)


def has_all(outputs, number=0):
    return wait_for(lambda: outputs.status()[number]["waiting"] == 0)


@pytest.mark.parametrize("version", ["-tls1_2", "-tls1_3"])
def test_a_refused_certificate_loses_nothing(deliver, server_tls, tmp_path, program, version):
    port, log = free_port(), tmp_path / "log"
    options = f"s_server -accept 127.0.0.1:{port} -cert cert.pem -key key.pem -CAfile cert.pem"
    command = [program("openssl"), *options.split(), "-Verify", "1", version]
    syslog = f'[syslog]\nurl = "tls://127.0.0.1:{port}"\n'
    with log.open("w") as out, running(command, port, tmp_path, stdout=out, stderr=out):
        refused = deliver(syslog + TRUSTING, *(incident(f"i{n}") for n in range(20)))
        wait_for(lambda: refused.status()[0]["error"])
        refused.close()
        assert refused.status()[0]["waiting"] == 20
        has_all(deliver(syslog + KNOWN))
        wait_for(lambda: "DONE" in log.read_text())  # It says so only after close_notify.
    assert log.read_text().count("MEDIUM brute-force") == 20


@pytest.mark.parametrize(
    ("scheme", "keys"),
    [("tcp", ""), ("tcp", 'framing = "octet-counting"'), ("tls", KNOWN)],
    ids=["newline", "octets", "tls"],
)
def test_rsyslog_gets_whole_json(deliver, server_tls, tmp_path, program, scheme, keys):
    port, log = free_port(), tmp_path / "log"
    tls = 'StreamDriver.Name="gtls" StreamDriver.Mode="1" StreamDriver.AuthMode="x509/certvalid"'
    (tmp_path / "rsyslog.conf").write_text(
        f'global(DefaultNetstreamDriverCAFile="{tmp_path}/cert.pem" '
        f'DefaultNetstreamDriverCertFile="{tmp_path}/cert.pem" '
        f'DefaultNetstreamDriverKeyFile="{tmp_path}/key.pem")\n'
        f'module(load="imtcp" {tls if scheme == "tls" else ""})\n'
        f'input(type="imtcp" address="127.0.0.1" port="{port}")\n'
        'template(name="bare" type="string" string="%msg%\\n")\n'
        f'if $app-name == "flowwarden" then action(type="omfile" file="{log}" template="bare")\n'
    )
    command = [program("rsyslogd"), "-n", "-f", tmp_path / "rsyslog.conf", "-i", tmp_path / "pid"]
    syslog = f'[[syslog]]\nurl = "{scheme}://127.0.0.1:{port}"\nformat = "jsonl"\n'
    stranger = syslog + TRUSTING if scheme == "tls" else ""
    with running(command, port, tmp_path):
        outputs = deliver(f"{syslog}{keys}\n{stranger}", LARGE, incident())
        has_all(outputs)
        wait_for(lambda: log.exists() and log.read_text().count("\n") == 2)
        if stranger:
            wait_for(lambda: outputs.status()[1]["error"])
            assert outputs.status()[1]["waiting"] == 2
    large, small = map(json.loads, log.read_text().splitlines())
    assert (large["id"], large["reasons"][0]["series"]) == ("large", [])
    assert small == incident().to_json()


def test_plain_tcp_syslog_ends_each_message_with_a_newline(deliver):
    lines = []
    with serving(lambda link: lines.extend(link.makefile("rb"))) as port:
        has_all(deliver(f'[syslog]\nurl = "tcp://127.0.0.1:{port}"', incident(), incident("b")))
    assert [(line[:4], line[-2:]) for line in lines] == [(b"<28>", b"]\n")] * 2


@pytest.mark.parametrize("seconds", [0, 0.5])
def test_a_syslog_server_that_closes_unread_has_had_nothing(deliver, seconds):
    with serving(lambda link: time.sleep(seconds)) as port:
        outputs = deliver(f'[syslog]\nurl = "tcp://127.0.0.1:{port}"', incident())
        wait_for(lambda: outputs.status()[0]["error"])
        assert outputs.status()[0]["waiting"] == 1


def test_a_reply_that_drips_is_cut_off_and_tried_again(deliver, monkeypatch, caplog):
    monkeypatch.setattr(webhook, "TIMEOUT", 0.5)
    calls = []

    def answer(link):
        calls.append(link.recv(1 << 16))
        link.sendall(b"HTTP/1.1 200 OK\r\nX: ")
        while len(calls) == 1:
            link.sendall(b"x")
            time.sleep(0.05)
        link.sendall(b"\r\nContent-Length: 0\r\n\r\n")
        link.makefile("rb").read()

    with serving(answer) as port:
        has_all(deliver(f'[webhook]\nurl = "http://127.0.0.1:{port}/"', incident()))
    assert len(calls) >= 2
    assert "no whole reply" in caplog.text


def test_retry_after_is_heeded(deliver):
    times = []

    def answer(link):
        link.recv(1 << 16)
        times.append(time.monotonic())
        status = b"429 Slow\r\nRetry-After: 1" if len(times) == 1 else b"200 OK"
        link.sendall(b"HTTP/1.1 %b\r\nContent-Length: 0\r\n\r\n" % status)
        link.makefile("rb").read()

    with serving(answer) as port:
        has_all(deliver(f'[webhook]\nurl = "http://127.0.0.1:{port}/"', incident()))
    assert len(times) == 2 and times[1] - times[0] >= 1


def test_retry_after_may_be_a_date_or_nonsense():
    in_a_minute = formatdate(time.time() + 60, usegmt=True)
    assert http_posts.retry_after(in_a_minute) == pytest.approx(60, abs=10)
    values = ("", "soon", "-5", "nan", "1e99", formatdate(0))
    assert list(map(http_posts.retry_after, values)) == [0, 0, 0, 0, 3600, 0]


@contextmanager
def mosquitto(program, folder, setting):
    port = free_port()
    (folder / "broker.conf").write_text(
        f"user {getpass.getuser()}\nallow_anonymous true\nlistener {port} 127.0.0.1\n{setting}\n"
    )
    with running([program("mosquitto"), "-c", "broker.conf"], port, folder):
        yield port


@pytest.mark.parametrize("limit", ["max_packet_size 2000", "message_size_limit 2000"])
def test_a_message_too_large_for_the_broker_arrives_abridged(deliver, tmp_path, program, limit):
    with mosquitto(program, tmp_path, limit) as port:
        reader, got = paho.Client(paho.CallbackAPIVersion.VERSION2), []
        reader.on_subscribe = lambda *_: got.append(None)
        reader.on_message = lambda *heard: got.append(json.loads(heard[2].payload))
        reader.connect("127.0.0.1", port)
        reader.subscribe("#")
        wait_for(lambda: reader.loop(0.1) or got)
        has_all(deliver(f'[mqtt]\nurl = "mqtt://127.0.0.1:{port}"', LARGE, incident()))
        wait_for(lambda: reader.loop(0.1) or len(got) == 3)
        reader.disconnect()
    _, large, small = got
    assert (large["id"], large["reasons"][0]["text"]) == ("large", "Many.")
    assert small == incident().to_json()


def test_a_topic_that_the_access_list_forbids_loses_nothing(deliver, tmp_path, program):
    (tmp_path / "acl").write_text("topic readwrite other/#\n")
    with mosquitto(program, tmp_path, "acl_file acl") as port:
        outputs = deliver(f'[mqtt]\nurl = "mqtt://127.0.0.1:{port}"', incident())
        assert "Not authorized" in wait_for(lambda: outputs.status()[0]["error"])
        assert outputs.status()[0]["waiting"] == 1


@pytest.mark.parametrize("refusal", [b"\x20\x02\x00\x01", b""])
def test_a_broker_without_mqtt_5_is_spoken_to_in_3_1_1(deliver, refusal):
    published = []

    def broker(link):
        if b"MQTT\x04" not in link.recv(1 << 16):
            return link.sendall(refusal)
        link.sendall(b"\x20\x02\x00\x00")
        published.append(link.recv(1 << 16))
        link.sendall(b"\x40\x02\x00\x01")
        return link.recv(2)

    with serving(broker) as port:
        has_all(deliver(f'[mqtt]\nurl = "mqtt://127.0.0.1:{port}"', incident()))
    assert [b'"id": "a1"' in each for each in published] == [True]


def test_every_key_of_the_json_has_a_fixed_name_and_one_type():
    """What Elasticsearch's dynamic mapping asks for."""
    odd = Reason("level", math.inf, None, "Odd.", series=[(0, math.nan, 1.5, 2)])
    named = {"names": {"10.0.0.9": "pump"}, "features": {"client.bytes.1s": 7, "a.b": 0.5}}
    types = defaultdict(set)

    def note(path, value):
        if isinstance(value, list):
            for each in value:
                note(path, each)
        elif value is not None:
            types[path].add(type(value))
            for key, each in value.items() if isinstance(value, dict) else ():
                assert key.isidentifier()
                note((*path, key), each)

    for each in (LARGE, incident(reasons=[odd], **named), incident(flows=[], sources=["tank"])):
        note((), json.loads(json.dumps(to_eve(each), allow_nan=False)))
        assert Incident.from_json(each.to_json()).to_json() == each.to_json()
    assert {path: kinds for path, kinds in types.items() if len(kinds) > 1} == {}
    assert types["flowwarden", "reasons", "series", "seen"] == {float}

"""The real brokers, their certificates, and HAProxy in front of them."""

import base64
import hashlib
import json
import os
import socket
import subprocess
import time
from pathlib import Path

from lab.network import Network, program, stop
from lab.site import BROKER, PASSWORD, PROXY
from lab.transport import MQTT_PORT, Transport

_QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
_RABBITMQ = "/usr/lib/rabbitmq/bin/rabbitmq-server"  # Debian's own command changes user first.
_BEHIND_THE_HEADER = 18_830  # the broker's port, where something else takes the PROXY header off
SECONDS_TO_START = 180


class Broker:
    """Each host is a user. Its files go into `folder`."""

    def __init__(self, network: Network, folder: Path, transport: Transport) -> None:
        self._network, self._folder, self.transport = network, folder, transport
        self._port = _BEHIND_THE_HEADER if transport.proxy else transport.port
        self._has_tls = bool(transport.tls) and transport.proxy != "ends-tls"
        self.pem = folder / "server.pem"  # the key and the certificate
        self.address = network.addresses[PROXY if transport.proxy else BROKER]  # for clients
        self._environment = dict(os.environ)
        if transport.tls:
            make_certificate(self.pem, transport.key)
        configure = {"mosquitto": self._mosquitto, "rabbitmq": self._rabbitmq, "nats": self._nats}
        self._command = configure[transport.broker]()
        self.start()
        if transport.proxy:
            self._start_proxies()

    def start(self) -> None:
        self._process = self._network.start(BROKER, *self._command, env=self._environment, **_QUIET)
        self._network.call(BROKER, _await_port, self._port).result()

    def stop(self) -> None:
        stop(self._process)

    def _written(self, name: str, *lines: str) -> Path:
        (path := self._folder / name).write_text("".join(f"{line}\n" for line in lines))
        path.chmod(0o600)
        return path

    def _mosquitto(self) -> tuple[object, ...]:
        users = self._written("users", *(f"{host}:{PASSWORD}" for host in self._network.addresses))
        subprocess.run([program("mosquitto_passwd"), "-U", users], check=True)
        lines = [f"password_file {users}", "user root", "log_dest none"]
        if self.transport.websockets:  # It does not start with WebSockets alone.
            lines += [f"listener {MQTT_PORT} 127.0.0.1", f"listener {self._port}"]
            lines += ["protocol websockets", "socket_domain ipv4"]
        else:
            lines += [f"listener {self._port}"]
        if self._has_tls:
            lines += [f"certfile {self.pem}", f"keyfile {self.pem}"]
        return program("mosquitto"), "-c", self._written("mosquitto.conf", *lines)

    def _rabbitmq(self) -> tuple[object, ...]:
        """Under TLS, and with no WebSockets."""
        hashed = base64.b64encode(b"salt" + hashlib.sha256(f"salt{PASSWORD}".encode()).digest())
        hosts, rights = self._network.addresses, dict.fromkeys(("configure", "read", "write"), ".*")
        definitions = {
            "vhosts": [{"name": "/"}],
            "users": [{"name": h, "password_hash": hashed.decode(), "tags": []} for h in hosts],
            "permissions": [{"user": host, "vhost": "/", **rights} for host in hosts],
        }
        settings = self._written(
            "rabbitmq.conf",
            f"load_definitions = {self._written('users.json', json.dumps(definitions))}",
            f"mqtt.listeners.ssl.default = {self._port}",
            "mqtt.allow_anonymous = false",
            *(f"ssl_options.{file} = {self.pem}" for file in ("certfile", "keyfile")),
        )
        self._environment |= {
            "HOME": str(self._folder),
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_CONFIG_FILE": str(settings),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self._written("plugins", "[rabbitmq_mqtt].")),
            "RABBITMQ_MNESIA_BASE": str(self._folder),
            "RABBITMQ_LOG_BASE": str(self._folder),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none",
        }
        # Otherwise Erlang starts its port mapper as a daemon, which would outlive the lab.
        self._network.start(BROKER, program("epmd"), **_QUIET)
        return (_RABBITMQ,)

    def _nats(self) -> tuple[object, ...]:
        """Under TLS, and with no WebSockets."""
        pem = str(self.pem)
        users = [{"user": host, "password": PASSWORD} for host in self._network.addresses]
        settings = {
            "server_name": BROKER,
            "jetstream": {"store_dir": str(self._folder)},
            "authorization": {"users": users},
            "mqtt": {"port": self._port, "tls": {"cert_file": pem, "key_file": pem}},
        }
        path = self._written("nats.conf", json.dumps(settings, indent=1))
        return program("nats-server"), "-c", path

    def _start_proxies(self) -> None:
        """Mosquitto 2.0 reads no PROXY header, so a second HAProxy on its host takes that off."""
        outer = self.transport.port
        inner = outer if self._has_tls else MQTT_PORT
        decrypts = f"ssl crt {self.pem}" if self.transport.tls and not self._has_tls else ""
        onward = f"{self._network.addresses[BROKER]}:{inner} send-proxy-v2"
        for host, port, options, server in (
            (BROKER, inner, "accept-proxy", f"127.0.0.1:{self._port}"),
            (PROXY, outer, decrypts, onward),
        ):
            settings = self._written(
                f"{host}.cfg",
                "global\n nbthread 1\n maxconn 2000",
                "listen mqtt\n mode tcp",
                " timeout connect 5s\n timeout client 1d\n timeout server 1d",
                f" bind :{port} {options}\n server broker {server}",
            )
            self._network.start(host, program("haproxy"), "-db", "-f", settings, **_QUIET)
            self._network.call(host, _await_port, port).result()


def make_certificate(path: Path, key: str) -> None:
    """A key, and a certificate that it signs itself, in one file."""
    curve = ("-pkeyopt", "ec_paramgen_curve:P-256") if key == "ec" else ()
    request = ("req", "-x509", "-noenc", "-subj", f"/CN={BROKER}", "-newkey", key, *curve)
    made = subprocess.run(
        [program("openssl"), *request, "-keyout", "-"], check=True, capture_output=True
    )
    path.write_bytes(made.stdout)


def _await_port(port: int) -> None:
    deadline = time.monotonic() + SECONDS_TO_START
    while time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise RuntimeError(f"nothing listens on port {port}")

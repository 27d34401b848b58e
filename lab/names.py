"""The gateway's real name server, and the far end of a DNS tunnel behind it."""

import subprocess
import time

from lab.network import GATEWAY, Network, program
from lab.site import PASSWORD, STRANGER, VENDOR

CONTROLLER_NAME = "sync.example.net"
DYNAMIC_NAME = "made-up-for-the-lab.duckdns.org"
CLOUD_NAMES = ("api.example.com", "mqtt.example.net", "time.example.org")
TUNNEL_DOMAIN = "t.example.org"
TUNNEL_END = "192.168.99.1"  # the gateway's address inside the tunnel
_TUNNEL_PORT = 5_300
_QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def start_dnsmasq(network: Network, only_answer: str = "") -> subprocess.Popen:
    """It answers from these settings alone, and asks nobody but the tunnel's end."""
    addresses = {"example.com": VENDOR[0], CONTROLLER_NAME: STRANGER, DYNAMIC_NAME: STRANGER}
    addresses = {"#": only_answer} if only_answer else addresses
    settings = (
        "--keep-in-foreground --conf-file=/dev/null --pid-file= --no-resolv --no-hosts "
        "--user=root --log-facility=/dev/null --local-ttl=60 "
        f"--server=/{TUNNEL_DOMAIN}/127.0.0.1#{_TUNNEL_PORT}"
    )
    answers = (f"--address=/{name}/{address}" for name, address in addresses.items())
    return network.start(GATEWAY, program("dnsmasq"), *settings.split(), *answers, **_QUIET)


def open_tunnel(network: Network, host: str) -> list[subprocess.Popen]:
    """Both ends of an iodine tunnel from a host, through dnsmasq, once it carries traffic."""
    shared = ("-f", "-P", PASSWORD)
    listening = ("-c", "-l", "127.0.0.1", "-p", _TUNNEL_PORT, TUNNEL_END, TUNNEL_DOMAIN)
    server = network.start(GATEWAY, program("iodined"), *shared, *listening, **_QUIET)
    time.sleep(1)
    asking = ("-r", network.addresses[GATEWAY], TUNNEL_DOMAIN)
    client = network.start(host, program("iodine"), *shared, *asking, stderr=subprocess.PIPE)
    with client.stderr as messages:
        if not any(b"setup complete" in line for line in messages):
            raise RuntimeError("iodine made no tunnel")
    return [client, server]

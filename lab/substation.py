"""Records a small substation: `python -m lab.substation [FOLDER]`.

A relay speaks MMS, GOOSE, LLDP and CDP, and a controller OPC UA. In `normal` the relay trips once.
In `attacked` an intruder forges a trip, operates the breaker, and guesses the controller's
password; and the relay comes to state another firmware.
"""

import asyncio
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from xopen import xopen

from lab import iec61850_hosts, opcua_hosts
from lab.network import GATEWAY, MIRROR, SWITCH, Network, program, stop, why_unavailable

ADDRESSES = {
    GATEWAY: "10.6.0.1",
    "master": "10.6.0.10",
    "relay": "10.6.0.21",
    "controller": "10.6.0.22",
    "intruder": "10.6.0.66",
}
RELAY, CONTROLLER = ADDRESSES["relay"], ADDRESSES["controller"]
GUESSES, PAUSE = 25, 6  # seconds
_FORWARD_LLDP = 0x4000  # A bridge keeps it to itself, and so from the mirror.


def _announce(network: Network, folder: Path, firmware: str) -> subprocess.Popen:
    settings = folder / "lldpd.conf"
    settings.write_text(
        "configure lldp tx-interval 2\nconfigure system hostname feeder-1\n"
        'configure system description "Feeder relay"\nconfigure system platform LR-7\n'
        "configure inventory model LR-7\nconfigure inventory serial-number LR7-00042\n"
        'configure inventory manufacturer "Lab Relays"\n'
        f"configure inventory firmware-revision {firmware}\n"
        f"configure inventory software-revision {firmware}\n"
    )
    files = ("-u", folder / "lldpd.socket", "-p", folder / "lldpd.pid", "-O", settings)
    options = ("-d", "-l", "-cc", "-M", 1, "-I", "eth0", *files)
    return network.start("relay", program("lldpd"), *options, stderr=subprocess.DEVNULL)


def _attack(network: Network) -> None:
    forging = Event()
    forger = network.call("intruder", iec61850_hosts.publish, lambda: True, forging, 2)
    time.sleep(2)
    forging.set()
    forger.result()
    network.call("intruder", iec61850_hosts.operate, RELAY).result()
    network.call("intruder", asyncio.run, opcua_hosts.break_in(CONTROLLER, GUESSES)).result()


def record(path: Path, is_attacked: bool) -> None:
    stopping, leaving, tripped, ready = Event(), Event(), Event(), (Event(), Event())
    with TemporaryDirectory() as scratch, Network(ADDRESSES) as network:
        folder, capture = Path(scratch), Path(scratch, "capture.pcap")
        folder.chmod(0o755)  # lldpd reads its settings as a user of its own
        bridge = ("link", "set", MIRROR, "type", "bridge", "group_fwd_mask", _FORWARD_LLDP)
        subprocess.run(network.command(SWITCH, program("ip"), *bridge), check=True)
        serving = opcua_hosts.serve(CONTROLLER, folder, ready[1], stopping)
        servers = [
            network.call("relay", iec61850_hosts.serve, ready[0], stopping),
            network.call("controller", asyncio.run, serving),
        ]
        while not all(each.wait(1) for each in ready):
            for server in servers:
                if server.done():
                    server.result()
        options = ("-i", MIRROR, "-U", "-Z", "root", "-w", capture)
        tcpdump = network.start(SWITCH, program("tcpdump"), *options, stderr=subprocess.PIPE)
        tcpdump.stderr.readline()
        lldpd = _announce(network, folder, "4.2.0")
        clients = [
            network.call("relay", iec61850_hosts.publish, tripped.is_set, leaving),
            network.call("master", iec61850_hosts.poll, RELAY, leaving),
            *(
                network.call(
                    "master", asyncio.run, opcua_hosts.poll(CONTROLLER, folder, m, leaving)
                )
                for m in ("", "Sign", "SignAndEncrypt")
            ),
        ]
        time.sleep(2 * PAUSE)
        if is_attacked:
            _attack(network)
            stop(lldpd)
            _announce(network, folder, "4.3.1")
        else:
            tripped.set()
        time.sleep(2 * PAUSE)
        for event, tasks in ((leaving, clients), (stopping, servers)):
            event.set()
            for task in tasks:
                task.result()
        time.sleep(2)
        stop(tcpdump)
        with xopen(path, "wb") as file:
            file.write(capture.read_bytes())


def main(folder: str = str(Path(__file__).parent / "recordings" / "substation")) -> None:
    if reason := why_unavailable() or (not program("lldpd") and "the lab needs lldpd"):
        sys.exit(reason)
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name in ("normal", "attacked"):
        record(Path(folder, f"{name}.pcap.zst"), name == "attacked")


if __name__ == "__main__":
    main(*sys.argv[1:])

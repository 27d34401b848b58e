"""What a device probably is, from its hardware address and the services it offers and uses."""

from collections.abc import Set
from functools import lru_cache

MANY_PEERS = 30  # that one device calls; sensors and controllers call a handful
# For a conversation whose content did not say what it is.
_USUAL_SERVICES = {
    **{21: "ftp", 22: "ssh", 23: "telnet", 25: "smtp", 53: "dns", 67: "dhcp", 69: "tftp"},
    **{
        80: "http",
        102: "iso-tsap",
        123: "ntp",
        137: "netbios",
        161: "snmp",
        443: "https",
        445: "smb",
    },
    **{502: "modbus", 514: "syslog", 554: "rtsp", 631: "ipp", 1883: "mqtt", 1900: "ssdp"},
    **{2404: "iec104", 3128: "proxy", 3389: "rdp", 4840: "opcua", 5353: "mdns", 5683: "coap"},
    **{5900: "vnc", 8883: "mqtts", 9100: "jetdirect", 20000: "dnp3", 44818: "enip"},
    **{47808: "bacnet", 138: "netbios", 319: "ptp", 320: "ptp", 547: "dhcp", 5355: "llmnr"},
}
_INDUSTRIAL = {"modbus", "s7", "dnp3", "iec104", "enip", "bacnet", "opcua", "s7plus", "mms"}
_INDUSTRIAL |= {"iso-tsap"}  # which is S7, S7comm-plus or MMS, where the content did not say
_MQTT = {"mqtt", "mqtts"}
_SERVERS = {
    "MQTT broker": _MQTT,
    "controller": _INDUSTRIAL,
    "camera": {"rtsp"},
    "printer": {"ipp", "jetdirect"},
    "web proxy": {"proxy"},
    "router or name server": {"dhcp", "dns"},
}
# Any host answers or sends these.
_NOT_A_SERVICE = {"icmp", "icmpv6", "arp", "mdns", "ssdp", "netbios"}


def service_name(service: str, protocol: str, port: int) -> str:
    """Such as mqtt, or else tcp/9999. TLS says less than its port does."""
    if service and service != "tls":
        return service
    if protocol in ("tcp", "udp", "") and port:
        return _USUAL_SERVICES.get(port) or f"{service or protocol or 'port'}/{port}"
    return protocol or "icmp"


def protocol_name(name: str) -> str:
    """A run gives what a device only sends to groups by its port, such as udp/123."""
    protocol, _, port = name.partition("/")
    return _USUAL_SERVICES.get(int(port), protocol) if port.isdecimal() else name


def likely_role(
    offers: Set[str], uses: Set[str], protocols: Set[str], habits: Set[str], peers: int
) -> str:
    """`habits` holds the sorts that it has, and `peers` counts those that it calls."""
    if "goose" in protocols:
        return "protection relay or bay controller"
    for role, services in _SERVERS.items():
        if offers & services:
            return role
    if "PROFINET RT (not read)" in protocols:
        return "controller or field device"
    if uses & _INDUSTRIAL:
        return "HMI or SCADA master"
    if uses & _MQTT:
        if "topic" in habits:
            return "MQTT client" if "subscription" in habits else "MQTT sensor"
        return "MQTT subscriber" if "subscription" in habits else "MQTT client"
    if offers - _NOT_A_SERVICE - {"ssh", "telnet"}:  # which are for looking after it
        return "server"
    if "ntp" in protocols - uses:  # It broadcasts the time.
        return "time server"
    if peers >= MANY_PEERS:
        return "computer or phone"
    return "client" if uses - _NOT_A_SERVICE else ""


def vendor_of(mac: str) -> str:
    """By the IEEE's register. Empty for an address that a device made up, as phones do."""
    return _registered(mac[:8].replace(":", "-")) if mac and not int(mac[:2], 16) & 2 else ""


@lru_cache(maxsize=1 << 12)
def _registered(prefix: str) -> str:
    import netaddr

    try:
        return netaddr.OUI(prefix).registration()["org"]
    except netaddr.NotRegisteredError:
        return ""

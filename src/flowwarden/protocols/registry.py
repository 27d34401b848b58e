"""Every protocol that captures are read for."""

from flowwarden.packets.protocol import Protocol
from flowwarden.packets.recognition import check_protocols
from flowwarden.plugins import installed
from flowwarden.protocols.bacnet.bacnet_parser import BACNET
from flowwarden.protocols.cdp.cdp import CDP
from flowwarden.protocols.coap.coap_parser import COAP
from flowwarden.protocols.dhcp.dhcp import DHCP
from flowwarden.protocols.dnp3.dnp3_parser import DNP3
from flowwarden.protocols.dns.dns import DNS
from flowwarden.protocols.enip.enip_parser import ENIP
from flowwarden.protocols.goose.goose_parser import GOOSE
from flowwarden.protocols.http.http import HTTP
from flowwarden.protocols.iec104.iec104_parser import IEC104
from flowwarden.protocols.lldp.lldp import LLDP
from flowwarden.protocols.logins.line_logins import FTP, IMAP, POP3
from flowwarden.protocols.logins.terminals import SSH, TELNET, VNC
from flowwarden.protocols.mdns.mdns import MDNS
from flowwarden.protocols.mms.mms_parser import MMS
from flowwarden.protocols.modbus.modbus_parser import MODBUS
from flowwarden.protocols.mqtt.mqtt import MQTT
from flowwarden.protocols.opcua.opcua_parser import OPCUA
from flowwarden.protocols.profinet.profinet_parser import PROFINET
from flowwarden.protocols.proxy.proxy_header import PROXY
from flowwarden.protocols.s7.s7_parser import S7
from flowwarden.protocols.s7plus.s7plus_parser import S7_PLUS
from flowwarden.protocols.ssdp.ssdp import SSDP
from flowwarden.protocols.tls.tls import TLS

# A flow that fits several is offered to them in this order. The surer openings come first.
PROTOCOLS: list[Protocol] = [
    TLS,
    HTTP,
    PROXY,
    SSH,
    TELNET,
    VNC,
    FTP,
    POP3,
    IMAP,
    OPCUA,
    DNP3,
    S7,
    S7_PLUS,
    MMS,
    ENIP,
    IEC104,
    MODBUS,
    BACNET,
    MQTT,
    DNS,
    MDNS,
    DHCP,
    SSDP,
    COAP,
    GOOSE,
    PROFINET,
    LLDP,
    CDP,
]


def register_protocol(protocol: Protocol) -> None:
    """Read a protocol of your own in every capture that this process opens from now on.

    An installed package names it in its `flowwarden.protocols` entry points instead.

    Args:
        protocol: its declaration. Its number, from 128 to 255, must not be taken.
    """
    check_protocols([*PROTOCOLS, protocol])
    PROTOCOLS.append(protocol)


for _protocol in installed("protocols"):
    register_protocol(_protocol)

"""The maker, model, firmware and serial number in the text that a device sends about itself."""

import re
from functools import lru_cache

from flowwarden.records import Application, Stated
from flowwarden.text import printable

MAX_FACT = 80  # characters
Facts = dict[Stated, str]

# What devices say where nobody has filled a field in
_BLANK = re.compile(
    r"(sys\w+ )?not (set|specified|available|applicable)|to be filled by o\.e\.m\.|default string"
    r"|unknown|none|n/a|localhost|(0x)?[-0. ]*|\d(,\d)+",  # the last is AirPlay's `md`
    re.IGNORECASE,
)
_HARDWARE = re.compile(r"\b(HW|hardware)\b[^,;]*", re.IGNORECASE)
_VERSION = re.compile(
    r"\b(?:FW|SW|firmware|software|version|revision|release|JUNOS)\b[ :.=]*"
    r"(?:(?:version|V) +)?(V?\.?\d+\.\d[\w.()+-]*|[A-Z]{1,2}\.\d+\.\d[\w.]*)|\b(Linux \d+\.\d\S*)",
    re.IGNORECASE,
)
_SERIAL = re.compile(r"\b(?:serial(?: number)?|S/N|SN)\b[ :.=#]+([\w-]{4,})", re.IGNORECASE)
_SOFTWARE = re.compile(r"linux|windows|bsd|darwin|software|\bI?OS\b", re.IGNORECASE)
# Siemens lists: the maker, the range, the type, an order number, versions and a serial number.
_SIEMENS = re.compile(r"Siemens,.*?([^,]+), *(6[A-Z]{2}\d[^,]+)(?:.*, *(S[ A-Z][\w -]{6,})$)?")
# These name a library or an operating system, and no product.
_STACK = re.compile(
    r"upnp|dlna|linux|unix|posix|windows|darwin|android|rtos|lwip|http|sdk|dhcp|^msft|^pxeclient",
    re.IGNORECASE,
)
_PRODUCT = re.compile(r"([^/,]+)/([^\s,]+)")
_ROLE_WORDS = {
    "HMI": r"\bHMI\b|PanelView|Magelis|\bK?TP\d{3}",
    "controller": r"\bCPU\b|\bPLC\b|\bS7-\d|6ES7 ?[2-6]1\d|Logix|Modicon|\bBM[XE] ?P\d|\bRTU\b",
    "router": r"\b(router|firewall)\b|SCALANCE [SM]",
    "switch": r"\bswitch\b|SCALANCE X",
    "printer": r"printer|LaserJet|JetDirect",
    "camera": r"camera",
}
_ROLES = {role: re.compile(words, re.IGNORECASE) for role, words in _ROLE_WORDS.items()}


@lru_cache(maxsize=1 << 12)
def facts_in(application: int, field: Stated, raw: bytes) -> Facts:
    """Bounded, printable text. A description gives the facts that can be told from it."""
    text = " ".join(raw.partition(b"\0")[0].decode(errors="replace").split())
    facts: Facts
    if field != Stated.DESCRIPTION:
        facts = {field: text}
    elif application == Application.SSDP:
        facts = _from_product_tokens(text)
    elif application == Application.DHCP:
        facts = {} if _STACK.search(text) else {Stated.MODEL: text}
    else:
        facts = _from_description(text)
    if application == Application.CDP and text.lower().startswith("cisco ") and field in facts:
        facts = {Stated.VENDOR: "Cisco", field: text[len("cisco ") :]}
    if field in (Stated.DESCRIPTION, Stated.MODEL):
        roles = (role for role, words in _ROLES.items() if words.search(text))
        facts[Stated.ROLE] = next(roles, "") if facts.get(Stated.MODEL) else ""
    return {
        name: printable(value.strip())[:MAX_FACT]
        for name, value in facts.items()
        if not _BLANK.fullmatch(value.strip())
    }


def _from_description(text: str) -> Facts:
    """LLDP's system description, or CDP's software version."""
    version, serial = _VERSION.search(_HARDWARE.sub("", text)), _SERIAL.search(text)
    facts = {
        Stated.FIRMWARE: version[1] or version[2] if version else "",
        Stated.SERIAL: serial[1] if serial else "",
    }
    if siemens := _SIEMENS.match(text):
        facts |= {Stated.VENDOR: "Siemens", Stated.MODEL: f"{siemens[1]} {siemens[2]}"}
        facts[Stated.SERIAL] = siemens[3] or facts[Stated.SERIAL]
        return facts
    opening = re.split(r"[,;](?! Inc)", _SERIAL.split(_VERSION.split(text)[0])[0])[0]
    is_software = _SOFTWARE.search(opening + facts[Stated.FIRMWARE])
    return facts | {Stated.MODEL: "" if is_software else opening.strip(" -:(")}


def _from_product_tokens(text: str) -> Facts:
    """Such as "Linux/4.9 UPnP/1.0 Sonos/57.3"."""
    products = [found for found in _PRODUCT.findall(text) if not _STACK.search(found[0])]
    name, version = products[-1] if products else ("", "")
    return {Stated.MODEL: name, Stated.FIRMWARE: version}

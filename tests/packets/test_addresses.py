"""The three sorts of address share the two halves that records have for one."""

from ipaddress import IPv6Address, ip_network

import pytest

from flowwarden.records import MAC_NETWORK, address_halves, address_text, is_mac


def as_ipv6(text):
    high, low = address_halves(text)
    return IPv6Address(high << 64 | low)


@pytest.mark.parametrize(
    "text", ["10.0.0.1", "fe80::1", "1:2:3:4:5:6::", "00:09:8e:21:73:33", "01:0c:cd:01:00:01"]
)
def test_an_address_parses_back(text):
    assert address_text(*address_halves(text)) == text
    assert is_mac(text) == (len(text) == 17)


def test_a_mac_address_is_local_or_a_group():
    assert as_ipv6("00:09:8E:21:73:33") in ip_network(MAC_NETWORK)
    assert as_ipv6("00:09:8e:21:73:33").is_link_local
    assert as_ipv6("01:0c:cd:01:00:01").is_multicast
    assert as_ipv6("ff:ff:ff:ff:ff:ff").is_multicast

"""A plant's protocols that are not read still show on a device's page."""

from flowwarden.api.scan import find_incidents
from tests.industrial.substation_messages import ua_chunk
from tests.packets.build import CLIENT, SERVER, Connection, arp, ethernet, pcap


def test_over_ip_and_beside_it(empty, tmp_path, api):
    encrypted = ua_chunk(b"\xee" * 40)
    packets = [(0, arp(1, CLIENT, SERVER)), (0.5, ethernet(b"\x80\x00" + bytes(44), 0x8892))]
    packets += Connection(4840, at=1).open().send(encrypted, encrypted).reply(encrypted).packets
    (tmp_path / "a.pcap").write_bytes(pcap(packets))
    (tmp_path / "site.toml").write_text('[site]\nnetworks = ["192.0.2.0/24"]')
    find_incidents(tmp_path / "a.pcap", state=empty.folder, config=tmp_path / "site.toml")

    def unread(address):
        protocols = api.get("/device", params={"address": address}).json()["device"]["protocols"]
        return [name.casefold() for name in protocols if "not read" in name]

    assert unread(CLIENT) == ["encrypted opc ua (not read)", "profinet rt (not read)"]
    assert unread(SERVER) == ["encrypted opc ua (not read)"]

"""An administrator runs commands as root on a service's state folder."""

import os

from flowwarden import scan
from flowwarden.live.lock import sole_watcher
from tests.industrial.messages import S7_STOP
from tests.packets.build import Connection, pcap


def test_what_root_adds_goes_to_the_stores_owner(tmp_path, monkeypatch):
    given = {}
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(os, "chown", lambda path, user, *_, **__: given.update({path: user}))
    (tmp_path / "a.pcap").write_bytes(pcap(Connection(102).open().send(S7_STOP).packets))
    scan(tmp_path / "a.pcap", state=(state := tmp_path / "state"))
    with sole_watcher(state):
        added = [path for path in state.rglob("*") if ".sqlite" not in path.name]
    assert any(path.suffix == ".pcapng" for path in added)
    assert given == dict.fromkeys(added, (state / "flowwarden.sqlite").stat().st_uid)

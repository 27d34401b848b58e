import socket

import pytest

from flowwarden.console.guard import MAX_BODY_BYTES
from flowwarden.console.server import _address


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),  # an SSH tunnel
        ({"Host": "[::1]:8470"}, 200),
        ({"Host": "other.example:8470"}, 421),
        ({"Host": "127.0.0.1.other.example"}, 421),
        ({"Host": "["}, 421),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:9000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin(api, headers, status):
    response = api.get("status", headers=headers)
    assert response.status_code == status
    assert "default-src 'none'" in response.headers["Content-Security-Policy"]


def test_the_browsers_ticket_works_once_and_only_for_the_token(api):
    api.guard.ticket = "ticket"
    headers = {"Authorization": "Bearer ticket"}
    assert api.get("status", headers=headers).status_code == 401
    assert api.get("session", headers=headers).json() == {"token": api.guard.token}
    assert api.get("session", headers=headers).status_code == 401


def test_a_large_request_is_refused_unread(api):
    assert api.post("labels", content=b" " * (MAX_BODY_BYTES + 1)).status_code == 413
    assert api.post("labels", content=iter([b"{}"])).status_code == 411


def test_the_command_explains_what_stops_it(cli, empty, tmp_path):
    assert "holds no flowwarden store" in cli("console", "--state", tmp_path, status=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("console", "--state", empty.folder, "--port", taken.getsockname()[1], status=2)
    assert "already in use" in done.stderr


@pytest.mark.parametrize(
    ("names", "host"), [([], "localhost"), (["hub.example", "other.example"], "hub.example")]
)
def test_a_console_on_every_address_prints_its_name(names, host):
    with socket.socket() as unbound:
        assert _address(unbound, True, names) == f"https://{host}:0/"

"""Logins in plain text: whether they were accepted, and nothing of who or with what."""

import pytest

from flowwarden.records import Application, EventKind, Service
from tests.packets.build import Connection
from tests.packets.test_streams import cut
from tests.protocols import samples
from tests.protocols.samples import packets_of, request

RESULT = EventKind.LOGIN_RESULT


@pytest.mark.parametrize(
    ("session", "application", "results"),
    [
        (samples.FTP_SESSION, Application.FTP, [(1, 530), (1, 530), (0, 230)]),
        (samples.SMTP_SESSION, Application.SMTP, [(1, 535), (0, 235)]),
        (samples.POP3_SESSION, Application.POP3, [(1, 0), (0, 0)]),
        (
            samples.alternating(
                110, b"+OK <1@h>\r\n", b"APOP ann guess-1\r\n", b"-ERR\r\n", first=1
            ),
            Application.POP3,
            [(1, 0)],
        ),
        (samples.IMAP_SESSION, Application.IMAP, [(1, 0), (0, 0)]),
        (samples.TELNET_SESSION, Application.TELNET, [(1, 0)]),
    ],
    ids=["ftp", "smtp", "pop3", "apop", "imap", "telnet"],
)
def test_each_attempt_has_one_result(read, session, application, results):
    reading = read(packets_of(session))
    assert reading.of(RESULT, "value", "code") == results
    assert set(reading.of(RESULT, "application", "from_client")) == {(application, False)}
    assert (reading.flow["service"], reading.flow["application"]) == (
        Service.LOGIN.name.lower(),
        application.name.lower(),
    )
    assert not len(reading.batches[0].text)


def test_a_repeated_password_is_told_from_a_new_one_however_lines_are_split(read):
    greeting, *rest = samples.FTP_SESSION.messages
    split = [greeting, *((side, part) for side, line in rest for part in cut(line, 3))]
    session = samples.FTP_SESSION._replace(messages=split)
    first, again, other = read(packets_of(session)).of(RESULT, "transaction")
    assert first == again != other


def test_only_a_request_with_a_basic_login_can_be_refused(read):
    connection = Connection(80).open()
    for login, status in [(None, 401), ("YTpi", 401), ("YTpj", 200), ("YTpj", 200)]:
        headers = [f"Authorization: Basic {login}"] if login else []
        connection.send(request(*headers)).reply(b"HTTP/1.1 %d X\r\n\r\n" % status)
    assert read(connection).of(RESULT, "value", "code") == [(1, 401), (0, 200)]

import socket
import threading
from contextlib import closing

import pytest

from flowwarden.outputs import webhook
from flowwarden.records import address_halves
from flowwarden.site.site_file import read_site_file
from flowwarden.store.database import open_store
from flowwarden.store.stored_incidents import save_incidents
from lab.receivers import WebhookReceiver, free_port, wait_for
from tests.store.samples import NOON, batch, incident

REVISIONS = [incident(revision=number) for number in range(1, 6)]


def numbers(receiver):
    return [body["revision"] for body in receiver.bodies]


def test_a_receiver_that_was_down_gets_everything_in_order(deliver):
    port = free_port()
    outputs = deliver(f'[[webhook]]\nurl = "http://127.0.0.1:{port}/"', *REVISIONS)
    wait_for(lambda: outputs.status()[0]["error"])
    assert outputs.status() == [{"name": "webhook", "waiting": 5, "error": "Connection refused"}]
    with WebhookReceiver(port) as receiver:
        wait_for(lambda: not outputs.status()[0]["waiting"])
    assert numbers(receiver) == [1, 2, 3, 4, 5]


def test_the_next_run_delivers_what_this_one_could_not(deliver):
    with WebhookReceiver(answer=lambda body: 200 if body["revision"] < 3 else 503) as receiver:
        settings = f'[[webhook]]\nurl = "{receiver.url}"'
        deliver(settings, *REVISIONS).close()
        assert numbers(receiver) == [1, 2]
        receiver.answer = lambda body: 200
        deliver(settings).close()
    assert numbers(receiver) == [1, 2, 3, 4, 5]


def test_an_output_that_hangs_stalls_no_other(deliver):
    released = threading.Event()
    with (
        WebhookReceiver(answer=lambda body: released.wait(60) and 200) as hung,
        WebhookReceiver() as well,
    ):
        deliver(f'[[webhook]]\nurl = "{hung.url}"\n[[webhook]]\nurl = "{well.url}"', *REVISIONS)
        wait_for(lambda: len(well.bodies) == 5)
        assert hung.bodies == []
        released.set()


def test_one_rejected_revision_blocks_nothing(deliver, caplog):
    with WebhookReceiver(answer=lambda body: 413 if body["revision"] == 2 else 200) as receiver:
        deliver(f'[[webhook]]\nurl = "{receiver.url}"', *REVISIONS).close()
    assert numbers(receiver) == [1, 3, 4, 5]
    assert "would not take 1 revision: the server answered HTTP 413" in caplog.text


def test_a_receiver_that_rejects_everything_loses_nothing(deliver, caplog):
    with WebhookReceiver(answer=lambda body: 400) as receiver:
        outputs = deliver(f'[[webhook]]\nurl = "{receiver.url}/secret"', *REVISIONS)
        outputs.close()
    assert outputs.status()[0]["waiting"] == 5
    assert "HTTP 400" in caplog.text
    assert "secret" not in caplog.text


def test_only_our_own_connection_is_left_out_of_the_traffic(deliver):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        outputs = deliver(f'[[syslog]]\nurl = "tcp://127.0.0.1:{port}"', incident())
        link, (_, own_port) = server.accept()
        link.close()
    seen = batch([NOON] * 3, "127.0.0.1", "127.0.0.1", src_port=own_port, dst_port=port)
    seen.activity["src_port"][1] -= 1  # another program of this machine
    seen.activity["src_low"][2] = address_halves("127.0.0.2")[1]  # another machine
    assert outputs.own_traffic.without(seen).activity.tolist() == seen.activity[1:].tolist()


def test_a_new_source_or_target_is_news_and_is_named(deliver, monkeypatch):
    monkeypatch.setattr(webhook, "SECONDS_BETWEEN_POSTS", 0)
    crowd = [f"10.0.1.{number}" for number in range(5)]
    changes = [
        {},
        {},
        {"sources": [*crowd, "198.51.100.7"]},
        {"sources": crowd},
        {"target_count": 2},
    ]
    revisions = [incident(revision=n, **{"sources": crowd} | c) for n, c in enumerate(changes, 1)]
    with WebhookReceiver() as receiver:
        settings = f'[webhook]\nurl = "{receiver.url}"\nformat = "slack"'
        deliver(settings, *revisions).close()
    assert [body["text"][-2] for body in receiver.bodies] == ["1", "3", "5"]
    assert "New source: 198.51.100.7." in receiver.bodies[1]["text"]


def test_what_a_scan_stored_first_is_still_delivered_once(deliver, tmp_path):
    with closing(open_store(tmp_path / "state")) as store:
        save_incidents(store, [incident(revision=5, status="closed")])
    with WebhookReceiver() as receiver:
        deliver(f'[webhook]\nurl = "{receiver.url}"', *REVISIONS, *REVISIONS).close()
    assert numbers(receiver) == [1, 2, 3, 4, 5]


def hooks(*receivers, more=""):
    return "".join(f'[[webhook]]\nurl = "{each.url}"\n{more}' for each in receivers)


@pytest.mark.parametrize("edit", ["removed", "reordered", "named", "removed and corrected"])
@pytest.mark.parametrize("restarts", [False, True])
def test_an_unnamed_output_keeps_its_queue_when_the_file_is_edited(
    deliver, tmp_path, edit, restarts
):
    with WebhookReceiver() as well, WebhookReceiver(answer=lambda body: 503) as down:
        outputs = deliver(hooks(well, down), *REVISIONS)
        wait_for(lambda: not outputs.status()[0]["waiting"])
        text = {
            "removed": hooks(down),
            "reordered": hooks(down, well),
            "named": hooks(down, more='name = "pager"'),
            "removed and corrected": f'[[webhook]]\nurl = "{down.url}/new"',
        }[edit]
        if restarts:
            outputs.close()
            outputs = deliver(text)
        else:
            (tmp_path / "new.toml").write_text(text)
            outputs.use(read_site_file(tmp_path / "new.toml").destinations())
        down.answer = lambda body: 200
        wait_for(lambda: not any(each["waiting"] for each in outputs.status()))
    assert set(numbers(down)) == {1, 2, 3, 4, 5}
    assert numbers(well) == [1, 2, 3, 4, 5]


def test_an_output_that_is_taken_out_for_a_while_gets_its_queue_and_no_other_does(deliver, caplog):
    with WebhookReceiver() as well, WebhookReceiver(answer=lambda body: 503) as down:
        deliver(hooks(down, well), *REVISIONS).close()
        deliver(hooks(well)).close()
        assert "5 undelivered revisions" in caplog.text
        down.answer = lambda body: 200
        deliver(hooks(well, down)).close()
    assert numbers(well) == numbers(down) == [1, 2, 3, 4, 5]

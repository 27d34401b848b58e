from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from polars.testing import assert_frame_equal

import flowwarden
from tests.cluster.test_logs_and_tables import logs

fsspec = pytest.importorskip("fsspec", reason="the extra `dask` is not installed")


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Breaking(Quiet):
    def copyfile(self, source, output):
        output.write(source.read()[:-100])


@contextmanager
def serving(folder, handler=Quiet):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=folder)) as server:
        server.handle_error = lambda *_: None  # a reader that wanted only a file's start
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_workers_read_an_archive_over_http(workers, attacked):
    with serving(attacked) as url:
        spread = flowwarden.scan(url, scheduler=workers.address)
    assert_frame_equal(spread, flowwarden.scan(attacked))


def test_folders_and_globs_of_any_file_system(attacked, tmp_path):
    flows = flowwarden.read_flows(attacked)
    flowwarden.write_flows(f"file://{attacked}", tmp_path / "flows.parquet")
    memory = fsspec.filesystem("memory")
    memory.put(f"{attacked}/", "/captures/", recursive=True)
    memory.put(str(tmp_path / "flows.parquet"), "/flows.parquet")
    for url in ("memory://captures", "memory://captures/*.pcap*", "memory://flows.parquet"):
        assert_frame_equal(flowwarden.read_flows(url), flows, check_row_order=False)
    memory.rm(["/captures", "/flows.parquet"], recursive=True)


def test_a_broken_transfer_is_not_taken_for_a_short_log(tmp_path):
    with serving(logs(tmp_path, "eve")) as url:
        assert flowwarden.read_flows(f"{url}0.log").height == 400
    refusal = pytest.raises(flowwarden.InputError, match=r"cannot be read|ended early")
    with serving(tmp_path, Breaking) as url, refusal:
        flowwarden.read_flows(f"{url}0.log")


def test_a_missing_file_is_named_without_its_secrets(tmp_path):
    with serving(tmp_path) as url, pytest.raises(flowwarden.InputError) as error:
        flowwarden.scan(url.replace("://", "://ann:hunter2@") + "a.pcap?signature=hunter2")
    assert str(error.value).startswith(f"{url}a.pcap: no such file")

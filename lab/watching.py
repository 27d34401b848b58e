"""A running `flowwarden watch`, as the tests and the benchmark handle it."""

import json
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Thread
from typing import Any, Self

from flowwarden.store.database import open_store
from lab.network import SWITCH, Network, program
from lab.receivers import wait_for

FLOWWARDEN = (sys.executable, "-m", "flowwarden")
SECONDS_TO_COMPILE = 600


class Watch(subprocess.Popen):
    """Gathers the revisions that it prints, and its notices. Leaving it kills it."""

    def __init__(
        self, source: object, state: Path, *options: object, under: Sequence[str] = ()
    ) -> None:
        arguments = ["watch", source, "--state", state, "--format", "jsonl", *options]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        super().__init__([*under, *FLOWWARDEN, *map(str, arguments)], **pipes)
        self._printed: list[bytes] = []
        self._said: list[bytes] = []
        self._readers = [
            Thread(target=_gather, args=pair, daemon=True)
            for pair in ((self.stdout, self._printed), (self.stderr, self._said))
        ]
        for reader in self._readers:
            reader.start()

    @property
    def revisions(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self._printed if line.endswith(b"\n")]

    @property
    def notices(self) -> str:
        return b"".join(self._said).decode()

    def says(self, words: str) -> Self:
        wait_for(
            lambda: words in self.notices or not self._readers[1].is_alive(), SECONDS_TO_COMPILE
        )
        assert words in self.notices, self.notices
        return self

    def ends(self, by: int | None = signal.SIGTERM, status: int = 0) -> Self:
        """With no signal, its standard input is closed."""
        if by:
            self.send_signal(by)
        else:
            self.stdin.close()
        self.wait(SECONDS_TO_COMPILE)
        for reader in self._readers:
            reader.join()
        assert self.returncode == status and "Traceback" not in self.notices, self.notices
        return self

    def __exit__(self, *error: object) -> None:
        self.kill()
        for reader in self._readers:
            reader.join()
        super().__exit__(*error)


def _gather(stream: Any, lines: list[bytes]) -> None:
    for line in stream:
        lines.append(line)


def final_forms(revisions: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    return {revision["id"]: revision for revision in revisions}


def stored(state: Path, query: str) -> list[Any]:
    """The first column."""
    with closing(open_store(state)) as store:
        return [row[0] for row in store.execute(query)]


def link(network: Network, host: str, *words: str) -> None:
    subprocess.run(network.command(host, program("ip"), "link", *words), check=True)


def webhook_settings(folder: Path, url: str) -> tuple[object, ...]:
    (folder / "outputs.toml").write_text(f'[[webhook]]\nurl = "{url}"\n')
    return "--config", folder / "outputs.toml"


@contextmanager
def veth_pair() -> Iterator[Network]:
    """`send` and `watch`, two ends without addresses, alone in the switch's namespace."""
    with Network({}) as network:
        add_veth_pair(network)
        yield network


def add_veth_pair(network: Network) -> None:
    link(network, SWITCH, "add", "name", "send", "type", "veth", "peer", "name", "watch")
    for end in ("send", "watch"):
        link(network, SWITCH, "set", "dev", end, "addrgenmode", "none")
        link(network, SWITCH, "set", "dev", end, "up")

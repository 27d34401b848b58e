"""A site file with its lists read, ready to be given to judges."""

from collections.abc import Sequence
from datetime import UTC
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from flowwarden.errors import InputError
from flowwarden.incidents.incident import Incident
from flowwarden.io.files import PathLike
from flowwarden.network.addresses import SiteScope
from flowwarden.network.indicators.indicator_contacts import IndicatorContacts
from flowwarden.network.indicators.indicator_index import IndicatorIndex
from flowwarden.network.indicators.list_reading import read_indicators
from flowwarden.network.judge import Judge
from flowwarden.site.allow_rules import AllowRule
from flowwarden.site.allowing import Allowing
from flowwarden.site.declared_devices import DeclaredDevices, DeviceBook
from flowwarden.site.excuse_tally import ExcuseTally
from flowwarden.site.site_file import read_site_file
from flowwarden.store.connection import Store

_DECLARE = """
UPDATE devices SET name = iif(:name = '', name, :name), role = iif(:role = '', role, :role)
WHERE number = :number
"""
Stamp = tuple[int, ...] | None


def stamp_of(path: Path) -> Stamp:
    """Its size first. It differs once the file has been changed or replaced."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def _refuse_emptied(path: Path, before: "KnownSite | None") -> None:
    """That is what a failed download or a full disk leaves."""
    then, now = before and before.stamps.get(path), stamp_of(path)
    if then and now and then[0] > now[0] == 0:
        raise InputError(f"{path}: has become empty; if you mean that, put a # in it")


class KnownSite:
    def __init__(
        self, path: PathLike, before: "KnownSite | None" = None, skips_lists: bool = False
    ) -> None:
        """With `before`, it goes on from that one, and reads the lists only if they changed.

        With `skips_lists`, a list that cannot be read is left out, and named in `list_faults`.
        """
        self.path = Path(path).expanduser().absolute()
        self.stamps = {self.path: stamp_of(self.path)}  # taken first, so that no change is missed
        self.file = file = read_site_file(path)
        _refuse_emptied(self.path, before)
        self.name, self.timezone = file.site.name, file.site.timezone
        self.scope = SiteScope(
            self.name, file.site.networks, tuple(each.model_dump() for each in file.tune)
        )
        self.devices = DeviceBook(file.device)
        zone = ZoneInfo(self.timezone) if self.timezone else UTC
        self.rules = [AllowRule(table, n, zone) for n, table in enumerate(file.allow, 1)]
        self.tally: ExcuseTally = before.tally if before else ExcuseTally()
        self.stamps |= {table.path: stamp_of(table.path) for table in file.indicators}
        for table in file.indicators:
            _refuse_emptied(table.path, before)
        self._lists: list[Any] = [(table, self.stamps[table.path]) for table in file.indicators]
        self.list_faults: dict[Path, str] = {}
        if before and before._lists == self._lists:
            self.indicators: IndicatorIndex = before.indicators
            self.list_faults = before.list_faults
            return
        lists = []
        for each in file.indicators:
            try:
                lists.append(read_indicators(each.path, each.name, each.severity, each.column))
            except InputError as error:
                if not (skips_lists or (before and each.path in before.list_faults)):
                    raise
                self.list_faults[each.path] = str(error)
        self.indicators = IndicatorIndex(lists)

    def judge_options(self) -> dict[str, Any]:
        """Keywords for one new `Judge`."""
        detections = [
            IndicatorContacts(self.indicators),
            Allowing(self.rules, self.devices, self.tally),
            DeclaredDevices(self.devices),
        ]
        return {"site": self.scope, "detections": detections}

    def apply_to(self, judge: Judge) -> None:
        """Have a judge that was made with an earlier version of the file go by this one."""
        judge.use_site(self.scope)
        for detection in judge.detections:
            if isinstance(detection, IndicatorContacts):
                detection.use(self.indicators)
            elif isinstance(detection, Allowing):
                detection.rules, detection.book = self.rules, self.devices
            elif isinstance(detection, DeclaredDevices):
                detection.book = self.devices

    def devices_of(self, judge: Judge) -> DeclaredDevices:
        return next(each for each in judge.detections if isinstance(each, DeclaredDevices))

    def declare_in(self, store: Store) -> None:
        """Give the stored devices the names and roles that the file has for them."""
        query = "SELECT number, address, mac FROM devices WHERE site = ?"
        with store.transaction():
            for number, address, mac in store.execute(query, (store.site,)):
                declared = self.devices.of(address, {address: mac}.__getitem__)
                store.execute(
                    _DECLARE, {"name": declared.name, "role": declared.role, "number": number}
                )

    def applied_to(self, incidents: Sequence[Incident]) -> list[Incident]:
        """For the incidents of a table of readings, which no `Judge` sees."""
        allowing = Allowing(self.rules, self.devices, self.tally)
        devices = DeclaredDevices(self.devices)
        return [
            devices.amend(each.at_site(self.name))
            for each in incidents
            if not allowing.allows(each)
        ]

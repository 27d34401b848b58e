"""What a run does as its site file says. With no file, none of it is imported."""

from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

from flowwarden.errors import InputError
from flowwarden.incidents.incident import Incident
from flowwarden.incidents.packet_file import EvidenceSettings
from flowwarden.io.progress import log
from flowwarden.network.judge import Judge
from flowwarden.records import Batch
from flowwarden.store.connection import Store
from flowwarden.store.database import StoreError
from flowwarden.store.retention import Retention
from flowwarden.store.stored_excuses import save_excuses

if TYPE_CHECKING:
    from flowwarden.blocking.blocker import Blocker
    from flowwarden.hub.hub_link import HubLink
    from flowwarden.hub.hub_tables import HubTable
    from flowwarden.live.site_reloading import SiteReloader
    from flowwarden.outputs.delivery import Deliveries
    from flowwarden.outputs.prometheus import MetricsServer
    from flowwarden.site.known_site import KnownSite
    from flowwarden.site.site_tables import MetricsTable


class Outputs(ExitStack):
    def __init__(self, store: Store, site: "KnownSite | None") -> None:
        super().__init__()
        self.retention, self.keeping = Retention(), EvidenceSettings()
        self._store = store
        self._reloader: SiteReloader | None = None
        self._deliveries: Deliveries | None = None
        self._blocker: Blocker | None = None
        self._hub: HubLink | None = None
        self._has_looked = False
        self._metrics: MetricsServer | None = None
        self._metrics_table: MetricsTable | None = None
        self.callback(self._serve_metrics, None)
        if site:
            from flowwarden.live import site_reloading
            from flowwarden.outputs import delivery

            self._serve_metrics(site.file.metrics)
            self._reloader = site_reloading.SiteReloader(site, store)
            self._deliveries = delivery.Deliveries({}, store)
            self.callback(self._deliveries.close)
            self.callback(self._leave_hub)
            self.callback(self._save_excuses_at_the_end)
            self._use(site)

    def follow(self, judge: Judge, batch: Batch, revisions: list[Incident]) -> None:
        """The judge has just made these revisions of this batch."""
        if self._blocker:
            self._blocker.follow(batch, revisions)

    def follow_changes(self, judge: Judge) -> None:
        if not self._reloader:
            return
        if not self._has_looked:
            self._has_looked = True
            self._use_blockers(self._reloader.site, judge)
        before, fault = self._reloader.site, self._reloader.fault
        if site := self._reloader.changed_site():
            site.apply_to(judge)
            self._use(site)
            self._use_blockers(site, judge)
            try:
                self._serve_metrics(site.file.metrics)
            except InputError as error:
                log.warning("%s.", error)
            if site.timezone != before.timezone:
                log.info("Logs are read in the new time zone from the next start.")
        if site or fault != self._reloader.fault:
            self.wake()
        self._save_excuses()
        if self._blocker:
            self._blocker.follow_changes()

    def _save_excuses_at_the_end(self) -> None:
        with suppress(StoreError):  # The run may be ending because of the store.
            self._save_excuses()

    def _save_excuses(self) -> None:
        if self._reloader:
            save_excuses(self._store, self._reloader.site.tally.take_unsaved())

    def wake(self) -> None:
        if self._deliveries:
            self._deliveries.wake()
        if self._hub:
            self._hub.wake()

    def status(self) -> list[dict[str, Any]]:
        outputs = self._deliveries.status() if self._deliveries else []
        return [*outputs, self._hub.status()] if self._hub else outputs

    def show(self, health: dict[str, Any]) -> None:
        if self._metrics and self._reloader:
            site, is_right = self._reloader.site, self._reloader.fault is None
            facts = {"site": site.name, "allowed": site.tally.by_rule.total()}
            facts |= {"active_blocks": self._blocker.active} if self._blocker else {}
            self._metrics.show(health | facts | {"site_file_ok": is_right})

    def without_own_traffic(self, batch: Batch) -> Batch:
        return self._deliveries.own_traffic.without(batch) if self._deliveries else batch

    def _use(self, site: "KnownSite") -> None:
        assert self._deliveries
        self.retention = Retention(**dict(site.file.store))
        self.keeping = EvidenceSettings(**dict(site.file.evidence))
        self._deliveries.use(destinations := site.file.destinations(), site.name)
        if destinations:
            log.info("Delivering to %s.", ", ".join(destinations))
        self._use_hub(site.file.hub)

    def _use_hub(self, table: "HubTable | None") -> None:
        from flowwarden.hub import hub_link, unsent

        assert self._deliveries
        if table and self._hub:
            self._hub.table = table
        elif table:
            self._hub = hub_link.HubLink(table, self._store, self._deliveries.own_traffic)
            self._hub.start()
            log.info("Reporting to the hub at %s.", table.url)
        else:
            self._leave_hub()
            unsent.stop_following(self._store)

    def _leave_hub(self) -> None:
        if self._hub:
            self._hub.close()
        self._hub = None

    def _use_blockers(self, site: "KnownSite", judge: Judge) -> None:
        if not self._blocker:
            if not (site.file.block or self._store.fact("blockers")):
                return
            from flowwarden.blocking import blocker

            self._blocker = blocker.Blocker(self._store, site.devices_of(judge))
            self.callback(self._blocker.close)
        self._blocker.use(site.file.blockers())

    def _serve_metrics(self, table: "MetricsTable | None") -> None:
        if table == self._metrics_table:
            return
        if self._metrics:
            self._metrics.close()
        self._metrics = self._metrics_table = None
        if table:
            from flowwarden.outputs import prometheus

            self._metrics = prometheus.MetricsServer(table.address, table.port)
            self._metrics_table = table
            log.info("Serving /metrics and /health on %s, port %d.", table.address, table.port)

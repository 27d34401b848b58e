"""`watch` saves only the devices that have changed, and the store must not show the difference."""

from contextlib import closing

import pytest

from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.inventory.device_rows import SETTLING
from flowwarden.network.judge import Judge
from flowwarden.store.database import open_store
from flowwarden.store.stored_devices import LISTS, save_devices
from tests.network.traffic import CAPTURE, INTRUDER, Traffic, sensor


def comings_and_goings():
    traffic = Traffic().run_plant(0, 5 * SETTLING, range(2))
    traffic.run_sensor(2, 0, SETTLING)
    traffic.run_sensor(3, 0, SETTLING)
    traffic.run_sensor(3, 4 * SETTLING, 5 * SETTLING)
    traffic.run_sensor(4, 3 * SETTLING, 3 * SETTLING + 30)
    traffic.session(4 * SETTLING, INTRUDER, sensor(2), 22)
    return traffic


def inventory(store):
    tables = ("devices", "device_addresses", *LISTS)
    return {table: list(map(tuple, store.execute(f"SELECT * FROM {table}"))) for table in tables}


@pytest.mark.parametrize("is_learned", [False, True])
def test_the_changes_add_up_to_the_whole_inventory(tmp_path, is_learned):
    model = Traffic().run_plant(-3000, 0).learn() if is_learned else SiteModel.builtin()
    judge, skipped = Judge(model, CAPTURE, learning=True), set()
    with (
        closing(open_store(tmp_path / "whole", create=True)) as whole,
        closing(open_store(tmp_path / "changes", create=True)) as changes,
    ):
        for batch in comings_and_goings().batches(10):
            judge.feed(batch)
            save_devices(whole, judge.devices())
            changed, ids = judge.changed_devices()
            save_devices(changes, changed := list(changed), ids)
            skipped.update(set(ids) - {row["id"] for row in changed})
            assert inventory(changes) == inventory(whole)
    assert skipped == {sensor(2), sensor(3), sensor(4)}


def test_a_new_model_lists_every_device_again():
    judge = Judge(SiteModel.builtin(), CAPTURE, learning=True)
    for batch in comings_and_goings().batches(10):
        judge.feed(batch)
    judge.changed_devices()
    judge.finish()
    assert len(list(judge.changed_devices().rows)) < len(judge.devices())
    judge.use(judge.learned_model())
    assert list(judge.changed_devices().rows) == judge.devices()

"""Whose absence, and whose arrival, is news."""

from flowwarden.records import EventKind
from tests.conversations.home import CAMERA, CLOUD, HOUR, LAPTOP, MASTER, RTU, Home


def lived(start, end, evening):
    """The camera and the laptop stop in the evening, and the master polls on."""
    home = Home()
    for at in range(start, end, 30):
        home.session(at, MASTER, RTU, 502)
        if at < evening:
            home.call(at, CAMERA, CLOUD, name="api.camera.example")
            home.call(at, LAPTOP, f"{20 + at // 30 % 70}.1.0.9", name=f"site{at + HOUR}.com")
    return home


def test_a_laptop_may_sleep_but_a_camera_may_not():
    incidents = lived(0, HOUR, evening=300).scan(lived(-HOUR, 0, evening=0).learn())
    (silent,) = [each.sources for each in incidents if each.kind == "silence"]
    assert CAMERA in silent
    assert LAPTOP not in silent


def test_a_device_that_takes_lease_after_lease_is_new_once(home, model):
    for number in range(4):
        address = f"10.0.0.{200 + number}"
        home.event(1000 * number, EventKind.HARDWARE, address, value=0x02_00_00_00_00_07)
        home.call(1000 * number + 1, address, CLOUD)
    assert [each.kind for each in home.scan(model)] == ["new-device"]

import pytest

from tests.baselines.renew import HERE, RECORDINGS, baseline


@pytest.mark.parametrize("name", RECORDINGS)
def test_the_incidents_are_as_pinned(name):
    """If the change is meant, run `make baselines` and commit the diff."""
    assert baseline(name) == (HERE / f"{name}.txt").read_text()


def test_no_baseline_outlives_its_recording():
    assert {f"{path.parent.name}/{path.stem}" for path in HERE.glob("*/*.txt")} == set(RECORDINGS)

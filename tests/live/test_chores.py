import gc
import sys

from flowwarden.live.chores import tuned_python


def settings():
    return gc.get_threshold(), sys.getswitchinterval()


def test_a_program_gets_its_settings_back_when_the_last_of_two_runs_ends():
    before, first, second = settings(), tuned_python(), tuned_python()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert gc.get_threshold()[0] == 200_000
    assert settings() == before

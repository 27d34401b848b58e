from tests.packets.conftest import read, write  # noqa: F401 (fixtures)

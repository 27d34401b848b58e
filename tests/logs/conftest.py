import pytest


@pytest.fixture
def log(tmp_path):
    """Writes a log from its lines, and returns its path."""

    def write(*lines, name="some.log"):
        path = tmp_path / name
        path.write_text("".join(lines), newline="")
        return path

    return write

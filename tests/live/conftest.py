import pytest

from lab.network import why_unavailable
from lab.watching import veth_pair


@pytest.fixture
def root():
    if reason := why_unavailable():
        pytest.skip(reason)


@pytest.fixture
def wire(root):
    with veth_pair() as network:
        yield network

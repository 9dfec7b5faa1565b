import pytest
from servers import Postgres


@pytest.fixture(scope="module")
def postgres():
    """A test that stops, freezes or reconfigures it must leave it as it found it."""
    with Postgres() as server:
        yield server

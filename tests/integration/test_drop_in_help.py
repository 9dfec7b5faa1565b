"""`help()` on a drop-in pool lists what its `with_options` takes, with the real defaults."""

import pytest
from listed_options import listed, taken, wrong_defaults

from anypool.psycopg import AsyncConnectionPool, ConnectionPool
from anypool.sqlalchemy import AnyPool


@pytest.mark.parametrize("kind", [ConnectionPool, AsyncConnectionPool, AnyPool])
def test_a_drop_in_lists_the_options_that_it_takes(kind):
    assert listed(kind).keys() == taken(kind.with_options)


def test_a_psycopg_pool_has_the_listed_defaults():
    def make(**options):  # with no minimum, it does not connect
        ConnectionPool.with_options(**options)(min_size=0, max_size=1, open=True).close()

    assert wrong_defaults(ConnectionPool, make) == set()


def test_a_sqlalchemy_pool_has_the_listed_defaults():
    assert wrong_defaults(AnyPool, lambda **given: AnyPool.with_options(**given)(object)) == set()

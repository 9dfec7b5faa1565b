"""With each real driver, neither a transaction nor an autocommit mode passes between borrowers."""

import select
from contextlib import closing
from functools import partial

import duckdb
import psycopg
import pytest
from drivers import DRIVERS
from support import PATIENCE, destroyed_by, wait_for_stats
from transactions import TransactionTests, execute

import anypool.dbapi

CREATE_TABLE = "CREATE TABLE notes (text text NOT NULL)"


class TestPostgres(TransactionTests):
    @pytest.fixture(params=[False, True], ids=["manual", "autocommit"])
    def autocommit(self, request):
        return request.param

    @pytest.fixture(params=DRIVERS)
    def connect(self, request, postgres, autocommit):
        def connect():
            connection = DRIVERS[request.param](postgres.address)
            connection.autocommit = autocommit
            return connection

        with psycopg.connect(postgres.address, autocommit=True) as self.observer:
            self.observer.execute(f"DROP TABLE IF EXISTS notes; {CREATE_TABLE}")
            yield connect

    @pytest.fixture
    def switch_mode(self, autocommit):
        return lambda connection: setattr(connection, "autocommit", not autocommit)

    def assert_idle(self, connection):
        query = "SELECT pid FROM pg_stat_activity WHERE state LIKE 'idle in transaction%'"
        assert execute(self.observer, query) == []

    def backend_of(self, connection):
        [pid] = execute(connection, "SELECT pg_backend_pid()")
        connection.commit()
        return pid

    def test_with_reset_session_off_a_release_outside_a_transaction_sends_nothing(self, connect):
        pool = anypool.dbapi.pool(connect, reset_session=False)
        with pool:
            with pool.acquire() as connection:
                pid = self.backend_of(connection)
                query = f"SELECT query_start FROM pg_stat_activity WHERE pid = {pid}"
                [before] = execute(self.observer, query)
            assert execute(self.observer, query) == [before]

    def test_a_lost_connection_is_discarded_even_if_the_borrower_hid_the_error(self, pool):
        with pool.acquire() as connection:
            pid = self.backend_of(connection)
            execute(self.observer, f"SELECT pg_terminate_backend({pid}, {PATIENCE}000)")
            with pytest.raises(Exception, match=r"connection|network"):
                execute(connection, "SELECT 1")
        wait_for_stats(pool, destroyed=1)
        assert destroyed_by(pool) == {"invalid": 1}

    def test_a_notification_is_not_taken_for_a_lost_connection(self, pool, check_next_borrower):
        with pool.acquire() as connection:
            execute(connection, "LISTEN news")
            connection.commit()
            execute(self.observer, "NOTIFY news")
            if hasattr(connection, "_usock"):  # only with pg8000 does the pool look at the socket
                select.select([connection._usock], [], [], PATIENCE)
        self.assert_idle(connection)
        check_next_borrower(pool)

    @pytest.mark.parametrize("connect", ["psycopg2", "pg8000"], indirect=True)  # psycopg refuses
    @pytest.mark.parametrize("autocommit", [False])
    def test_autocommit_may_be_turned_off_inside_a_transaction(self, pool, check_next_borrower):
        with pool.acquire() as connection:
            connection.autocommit = True
            self.begin(connection)
            self.write(connection, "forgotten")
            connection.autocommit = False
        check_next_borrower(pool)


class TestDuckDB(TransactionTests):
    """DuckDB is always in autocommit mode, and does not report its transactions."""

    test_the_autocommit_mode_is_restored = test_restoring_the_mode_commits_nothing = None

    @pytest.fixture
    def autocommit(self):
        return True

    @pytest.fixture
    def connect(self, tmp_path):
        connect = partial(duckdb.connect, tmp_path / "db")
        with closing(connect()) as connection:
            connection.execute(CREATE_TABLE)
            yield connect

    @staticmethod
    def execute(connection, statement):
        # A DuckDB cursor is another connection, with transactions of its own.
        return [row[0] for row in connection.execute(statement).fetchall()]

    def test_a_check_leaves_no_transaction_open(self, connect, check_next_borrower):
        with anypool.dbapi.pool(connect, validation_query="BEGIN", validate_after=0) as pool:
            pool.acquire().release()
            check_next_borrower(pool)

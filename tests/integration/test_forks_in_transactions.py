"""A child that is forked inside a transaction, and exits, leaves its parent's work whole."""

import sqlite3
from contextlib import closing

import psycopg
import pytest
from processes import running
from test_sqlalchemy_postgres import url

PROGRAM = """
import functools, os, sys
import anypool.dbapi, sqlalchemy
from anypool.sqlalchemy import AnyPool

def work(execute):
    execute("INSERT INTO halves VALUES (1)")
    if not (child := os.fork()):
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0
    execute("INSERT INTO halves VALUES (2)")

way, address = sys.argv[1:]
if way == "engine":
    with sqlalchemy.create_engine(address, poolclass=AnyPool).begin() as connection:
        work(connection.exec_driver_sql)
elif way == "session":
    from sqlalchemy.orm import Session
    with Session(sqlalchemy.create_engine(address, poolclass=AnyPool)) as session, session.begin():
        work(lambda sql: session.execute(sqlalchemy.text(sql)))
elif way == "django":
    import django.conf, django.db.transaction, psycopg.conninfo
    parts = psycopg.conninfo.conninfo_to_dict(address)
    database = {"ENGINE": "anypool.django", "NAME": parts.pop("dbname")}
    database["OPTIONS"] = parts | {"pool": True}
    django.conf.settings.configure(DATABASES={"default": database})
    django.setup()
    with django.db.transaction.atomic():
        work(django.db.connection.cursor().execute)
    django.db.connection.close()
else:
    pool = anypool.dbapi.pool(functools.partial(__import__(way).connect, address))
    with pool.acquire() as connection:
        try:
            work(connection.cursor().execute)
            connection.commit()
        finally:
            try:
                connection.rollback()
            except Exception:  # in the child
                pass
"""


def run_program(way, address):
    with running("-Wignore::DeprecationWarning", "-c", PROGRAM, way, address):
        pass


@pytest.mark.parametrize(
    "way", ["engine+psycopg", "engine+psycopg2", "session+psycopg", "django", "psycopg", "psycopg2"]
)
def test_on_postgres(postgres, way):
    way, _, driver = way.partition("+")
    with psycopg.connect(postgres.address, autocommit=True) as observer:
        observer.execute("DROP TABLE IF EXISTS halves; CREATE TABLE halves (half int)")
        run_program(way, url(postgres, driver) if driver else postgres.address)
        assert observer.execute("SELECT half FROM halves").fetchall() == [(1,), (2,)]


@pytest.mark.parametrize("way", ["engine", "session"])
def test_on_sqlite(tmp_path, way):
    with closing(sqlite3.connect(tmp_path / "db")) as observer:
        observer.execute("CREATE TABLE halves (half int)")
        run_program(way, f"sqlite:///{tmp_path}/db")
        assert observer.execute("SELECT half FROM halves").fetchall() == [(1,), (2,)]

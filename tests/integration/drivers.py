"""A `connect` function for each PostgreSQL driver. Each takes a libpq connection string."""

import pg8000.dbapi
import psycopg
import psycopg2
from psycopg.conninfo import conninfo_to_dict


def connect_pg8000(conninfo):
    parts = conninfo_to_dict(conninfo)
    return pg8000.dbapi.connect(
        parts["user"],
        database=parts["dbname"],
        password=parts.get("password"),
        unix_sock="{host}/.s.PGSQL.{port}".format(**parts),
    )


DRIVERS = {"psycopg": psycopg.connect, "psycopg2": psycopg2.connect, "pg8000": connect_pg8000}

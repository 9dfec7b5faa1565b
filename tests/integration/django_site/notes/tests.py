"""Run by Django's own runner, which makes and drops a database under the pool."""

from django.db import connection
from django.test import TestCase

from anypool.psycopg import ConnectionPool

from .models import Note


class NoteTests(TestCase):
    def test_a_request_adds_a_note(self):
        self.client.get("/", {"text": "hello"})
        assert Note.objects.get().text == "hello"
        assert isinstance(connection.pool, ConnectionPool)

"""Queries as it is imported, so gunicorn's master holds a connection when it forks."""

from django.core.wsgi import get_wsgi_application
from django.db import connection

application = get_wsgi_application()

with connection.cursor() as cursor:
    cursor.execute("SET application_name = 'master'")

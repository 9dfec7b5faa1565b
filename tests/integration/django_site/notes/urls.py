import os

from django.db import connection, transaction
from django.http import JsonResponse
from django.urls import path

from .models import Note


@transaction.atomic
def add_note(request):
    note = Note.objects.create(text=request.GET["text"])
    session = connection.connection.info.backend_pid
    return JsonResponse({"note": note.pk, "worker": os.getpid(), "session": session})


urlpatterns = [path("", add_note)]

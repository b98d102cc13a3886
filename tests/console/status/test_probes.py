"""/healthz and /readyz."""

from django import db
from django.db.migrations.recorder import MigrationRecorder

from console.status import pages


def test_health_needs_no_database(client):
    assert client.get("/healthz").text == "alive\n"


def test_readiness_follows_the_database(client, db):
    assert client.get("/readyz").status_code == 200
    MigrationRecorder(pages.db.connection).migration_qs.filter(app="scheduler").delete()
    assert (client.get("/readyz").status_code, "migrate" in client.get("/readyz").text) == (503, True)


def test_not_ready_while_the_database_is_away(client, monkeypatch):
    def away():
        raise db.OperationalError("password of caraway at db.internal")

    monkeypatch.setattr(pages, "lacks_migrations", away)
    answer = client.get("/readyz")
    assert (answer.status_code, answer.text) == (503, "the database does not answer\n")

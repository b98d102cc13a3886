import json
import logging.config

import pytest
from django.conf import settings

from caraway.errors import Conflict
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import open_ledger
from scheduler.models import Job


def test_committed_events_are_logged_as_json_lines(grid, caplog, django_capture_on_commit_callbacks):
    grid.submit()
    caplog.set_level(logging.INFO, "scheduler.events")
    with django_capture_on_commit_callbacks() as committed:
        with pytest.raises(Conflict), open_ledger("nobody") as ledger:
            lifecycle.hold(ledger, ledger.load(Job.objects.all())[0], "undone", 1, 0)
            ledger.flush()
            raise Conflict
        grid.act("hold", "1.0", reason='two\n"lines"')
    for callback in committed:
        if callback.func.__name__ == "_log":
            callback()

    formatter = logging.config.DictConfigurator({}).configure_formatter(
        dict(settings.LOGGING["formatters"]["json"])
    )
    (line,) = [formatter.format(record) for record in caplog.records]
    assert "\n" not in line
    assert (
        json.loads(line).items() >= {"job": "1.0", "event": "held", "actor": "ada", "level": "INFO"}.items()
    )
    assert 'two\n"lines"' in json.loads(line)["reason"]

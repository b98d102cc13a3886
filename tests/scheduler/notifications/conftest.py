import pytest

from scheduler.notifications import delivery
from tests.support.isolation import rounds
from tests.support.receivers import running_mailbox, running_receiver


@pytest.fixture
def mailbox(settings):
    with running_mailbox() as box:
        settings.SENDS_MAIL, settings.EMAIL_HOST, settings.EMAIL_PORT = True, "127.0.0.1", box.port
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        yield box


@pytest.fixture
def receiver():
    with running_receiver() as server:
        yield server


@pytest.fixture
def after(clock):
    """after(60) moves the clock on, and lets the task do what is then due."""

    def move(seconds=0):
        clock.move(seconds)
        for _ in rounds():
            if not delivery.has_work():
                break
            delivery.send_all()

    return move

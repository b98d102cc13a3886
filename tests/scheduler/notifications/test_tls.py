"""Mail and webhooks to real servers, whose certificates a private authority has signed."""

from urllib.parse import quote

import pytest
from django.core.exceptions import ImproperlyConfigured

from console.common.mail_url import mail_settings
from console.launch.ports import reserved_port
from console.status import external_services
from scheduler.models import Notification
from scheduler.notifications import delivery, mail, webhooks
from tests.support.fake_pool import SLEEPER
from tests.support.receivers import Authority, running_mailbox, running_receiver

pytestmark = pytest.mark.once("it is about the connections; the other tests here repeat the queries")

USER, PASSWORD = "pool@lab.test", "open/se#same?:@ %"


@pytest.fixture(scope="module")
def contexts(tmp_path_factory):
    """The authority that the pool trusts, and servers' TLS contexts by what their certificates are."""
    ours, other = (Authority(tmp_path_factory.mktemp("authority")) for _ in range(2))
    return ours, {
        "trusted": ours.context_for(),
        "misnamed": ours.context_for("other.test"),
        "untrusted": other.context_for(),
        "none": None,
    }


@pytest.fixture
def tls(contexts, monkeypatch):
    authority, by_kind = contexts
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.certificate))
    return by_kind


@pytest.fixture
def send_mail(grid, after, settings):
    """Point the pool at a mailbox as the manual says, and return the notification that a job then causes."""

    def send(box, scheme="smtp+tls", password=PASSWORD):
        box.password = PASSWORD
        url = f"{scheme}://{quote(USER)}:{quote(password, safe='')}@127.0.0.1:{box.port}"
        for name, value in (mail_settings(url) | {"SENDS_MAIL": True}).items():
            setattr(settings, name, value)
        grid.submit(f"{SLEEPER}notify_user = ada@lab.test\nnotification = complete\nqueue")
        grid.act("remove", "1.0")
        after()
        return Notification.objects.get()

    return send


@pytest.mark.parametrize(
    ("scheme", "server_has"), [("smtp+tls", "starttls"), ("smtp", "starttls"), ("smtp+ssl", "tls")]
)
def test_mail_goes_over_tls_with_a_password(tls, send_mail, scheme, server_has):
    with running_mailbox(**{server_has: tls["trusted"]}) as box:
        assert send_mail(box, scheme).state == "delivered"
    assert (box.sign_ins, box.recipients) == ([(USER, PASSWORD)], ["ada@lab.test"])


@pytest.mark.parametrize(
    ("scheme", "certificate", "cause"),
    [
        ("smtp+tls", "none", "It does not offer STARTTLS"),
        ("smtp", "none", "It does not offer STARTTLS"),
        ("smtp+ssl", "none", "No TLS connection could be made"),
        ("smtp+tls", "untrusted", "Its certificate is not trusted: unable to get local issuer"),
        ("smtp+tls", "misnamed", "Its certificate is not trusted: IP address mismatch"),
    ],
)
def test_only_a_server_that_proves_its_name_gets_the_password(tls, send_mail, scheme, certificate, cause):
    with running_mailbox(starttls=tls[certificate]) as box:
        notification = send_mail(box, scheme)
        (finding,) = external_services.mail_server(mail.probe)
    assert (box.sign_ins, box.messages, notification.state) == ([], [], "waiting")
    assert cause in notification.error and cause in finding.remedy


@pytest.mark.parametrize(
    ("password", "cause"),
    [
        ("sesame", "It refused the pool's user name or password (535 5.7.8 Authentication"),
        ("sésame", "only ASCII"),
        ("", "It answered 530 Sign in first."),
    ],
)
def test_mail_waits_for_the_right_password_and_shows_no_wrong_one(
    tls, send_mail, after, settings, password, cause
):
    with running_mailbox(starttls=tls["trusted"]) as box:
        error = send_mail(box, password=password).error
        assert cause in error and "same" not in error + mail.probe()
        settings.EMAIL_HOST_PASSWORD = PASSWORD
        after(60)
    assert (len(box.messages), mail.outage()) == (1, "")


@pytest.mark.parametrize(
    "url",
    [
        "smtp+tls://pool:sesame/1@mail.test:587",
        "smtp+tls://pool:12#sesame@mail.test",
        "smtp+tls://pool:[sesame@mail.test",
        "sesame:x@mail.test",
        "smtp://",
    ],
)
def test_a_malformed_address_is_refused_without_being_repeated(url):
    with pytest.raises(ImproperlyConfigured, match="CARAWAY_EMAIL_URL must be like") as refusal:
        mail_settings(url)
    assert "sesame" not in str(refusal.value)


@pytest.fixture
def call_webhook(grid, after):
    def call(host):
        grid.configure(f"WEBHOOK_ALLOWED_HOSTS = {host}")
        webhooks.set_webhook(grid.owner, f"https://{host}/hook")
        delivery.send_test(grid.owner)
        after()
        return Notification.objects.get()

    return call


def test_a_webhook_is_called_over_https(tls, call_webhook):
    with running_receiver(tls["trusted"]) as receiver:
        assert call_webhook(receiver.host).state == "delivered"
    assert [content["type"] for content in receiver.contents()] == ["test"]


@pytest.mark.parametrize(
    ("certificate", "cause"),
    [
        ("untrusted", "Its certificate is not trusted: unable to get local issuer"),
        ("misnamed", "Its certificate is not trusted: IP address mismatch"),
    ],
)
def test_a_webhook_that_cannot_prove_its_name_is_sent_nothing(tls, call_webhook, certificate, cause):
    with running_receiver(tls[certificate]) as receiver:
        assert call_webhook(receiver.host).error.startswith(cause)
    assert receiver.calls == []


def test_a_webhook_that_is_down_is_reported_in_words(call_webhook):
    with reserved_port() as port:
        assert call_webhook(f"127.0.0.1:{port}").error == "The connection to it failed: Connection refused."

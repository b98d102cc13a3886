"""A real pool, set up as the manual says, mails with STARTTLS and a password, and calls over HTTPS."""

import pytest
from playwright.sync_api import expect

from benchmarks.pools import until
from tests.browser.steps import click
from tests.support.receivers import Authority, running_mailbox, running_receiver

pytestmark = pytest.mark.once("it is about the connections; tests/scheduler/notifications has the queries")

MAILED = "executable = /bin/true\nnotification = complete\nnotify_user = ada@lab.test\nqueue"
REFUSAL = "It refused the pool's user name or password"


@pytest.mark.config("NUM_CPUS = 1")
def test_mail_and_webhooks_go_over_tls_and_a_refused_password_is_named(pool, page, queue, tmp_path):
    authority = Authority(tmp_path)
    tls = authority.context_for()
    with running_mailbox(starttls=tls) as mailbox, running_receiver(tls) as receiver:
        mailbox.password = "open/sesame"
        pool.server.env |= {
            "CARAWAY_EMAIL_URL": f"smtp+tls://pool:open%2Fsesame@127.0.0.1:{mailbox.port}",
            "CARAWAY_EMAIL_FROM": "Caraway <caraway@lab.test>",
            "SSL_CERT_FILE": str(authority.certificate),
        }
        with (pool.home.parent / "pool.conf").open("a") as knobs:
            knobs.write(f"WEBHOOK_ALLOWED_HOSTS = {receiver.host}\n")
        pool.restart()

        page.goto("/account/")
        page.get_by_label("Webhook").fill(receiver.url)
        click(page, "Save webhook")
        click(page, "Send a test")
        expect(page.locator("#recent-notices")).to_contain_text("Delivered")

        queue(MAILED, "tides")
        until(lambda: mailbox.messages and len(receiver.calls) == 2, 90)
        assert mailbox.subjects() == ["[Caraway] tides (submission 1) succeeded: 1 completed"]
        assert mailbox.messages[0]["From"] == "Caraway <caraway@lab.test>"
        assert [content["type"] for content in receiver.contents()] == ["test", "submission.ended"]

        mailbox.password = "changed"
        queue(MAILED)
        # Nothing announces the refusal, and on a busy machine an open page is slow to look again
        until(lambda: page.goto("/status/") and REFUSAL in page.locator("#status").inner_text(), 90, 2)
        assert "sesame" not in page.content() + pool.server.output()

import pytest

from scheduler.models import Notification, Watch
from scheduler.notifications import delivery
from tests.support.fake_dags import STEP
from tests.support.fake_pool import SLEEPER

TO_ADA = "notify_user = ada@lab.test\n"


def run(grid, lines, count=1, name="tides"):
    grid.join(cpus=8)
    receipt = grid.submit(f"{SLEEPER}{lines}\nqueue {count}", name=name)
    grid.negotiate()
    return receipt


def test_a_submission_sends_one_summary_when_its_last_job_ends(grid, mailbox, after, settings):
    settings.PUBLIC_URL = "https://pool.lab.test"
    submission = run(grid, f"{TO_ADA}notification = Complete", 4).submission
    for job, code in (("1.0", 0), ("1.1", 3), ("1.2", 3)):
        grid.finish(job, code)
        after(5)
    assert mailbox.messages == []
    grid.finish("1.3", signal=9)
    after()
    after(86400)
    (message,) = mailbox.messages
    line = f"tides (submission {submission.id}) ended with failures: 1 completed, 3 failed"
    assert (message["To"], message["Subject"]) == ("ada@lab.test", f"[Caraway] {line}")
    assert message.get_content().splitlines()[2:] == [
        "Job 1.1 and 1 more: exited with code 3.",
        "Job 1.3: was killed by signal 9.",
        "",
        f"https://pool.lab.test/submissions/{submission.id}/",
    ]
    assert not Watch.objects.exists()


@pytest.mark.parametrize(
    ("when", "code", "sent"), [("never", 1, 0), ("error", 0, 0), ("error", 1, 1), ("always", 0, 1)]
)
def test_notification_says_which_endings_are_mailed(grid, mailbox, after, when, code, sent):
    run(grid, f"{TO_ADA}notification = {when}")
    grid.finish("1.0", code)
    after()
    assert len(mailbox.messages) == sent


def test_only_the_first_hold_that_nobody_asked_for_is_reported(grid, mailbox, after):
    run(grid, f'{TO_ADA}notification = error\non_exit_hold = true\non_exit_hold_reason = "no tide table"', 4)
    grid.act("hold", "1.0")
    after(600)
    grid.finish("1.1")
    grid.finish("1.2")
    after()
    assert mailbox.messages == []
    after(10)
    grid.finish("1.3")
    after(600)
    (message,) = mailbox.messages
    assert message["Subject"].endswith("needs attention: 1 running, 3 held")
    assert "Job 1.1 and 1 more held: no tide table" in message.get_content()


def test_a_failure_needs_attention_if_the_rest_go_on_for_long(grid, mailbox, after):
    run(grid, f"{TO_ADA}notification = error", 2)
    grid.finish("1.0", 1)
    after()
    after(61)
    grid.finish("1.1")
    after()
    assert ["needs attention" in subject for subject in mailbox.subjects()] == [True, False]


@pytest.mark.parametrize(
    ("address", "knob", "line", "to"),
    [
        ("own@lab.test", "", "", "own@lab.test"),
        ("", "EMAIL_DOMAIN = lab.test", "", "ada@lab.test"),
        ("own@lab.test", "EMAIL_DOMAIN = lab.test", "notify_user = bob, c@d.test", "bob@lab.test, c@d.test"),
    ],
)
def test_mail_goes_to_notify_user_or_else_to_the_owner(grid, mailbox, after, address, knob, line, to):
    grid.owner.email = address
    grid.configure(knob)
    run(grid, f"notification = complete\n{line}")
    grid.act("remove", "1.0")
    after()
    assert [(message["To"], "was removed" in message["Subject"]) for message in mailbox.messages] == [
        (to, True)
    ]


@pytest.mark.parametrize(
    ("sends", "line", "cause"),
    [(False, TO_ADA, "a mail server"), (True, "", "has no address"), (True, "notify_user = a@@b", "'a@@b'")],
)
def test_the_submitter_is_warned_of_mail_that_cannot_be_sent(grid, settings, sends, line, cause):
    settings.SENDS_MAIL = sends
    (warning,) = run(grid, f"notification = complete\n{line}").warnings
    assert cause in warning
    assert not Watch.objects.exists()


def test_a_name_stays_in_the_subject(grid, mailbox, after):
    run(grid, f"{TO_ADA}notification = complete", name="é\r\nBcc: eve@lab.test")
    grid.finish("1.0")
    after()
    (message,) = mailbox.messages
    assert (message["Bcc"], "é Bcc: eve@lab.test" in message["Subject"]) == (None, True)


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("a\x1b[2Jb\x07c", "a [2Jb c"),
        ("é\x9b\u202eb", "é b"),
        ("=?utf-8?q?=1B?= " * 9, "=?utf-8?q?=1B?= " * 8),
    ],
)
def test_no_control_character_reaches_a_subject(grid, mailbox, after, name, shown):
    run(grid, f"{TO_ADA}notification = complete", name=name)
    grid.finish("1.0")
    after()
    (subject,) = mailbox.subjects()
    assert subject.strip().startswith(f"[Caraway] {shown}") and subject.isprintable()


def test_an_address_with_a_control_character_gets_no_mail(grid, mailbox):
    grid.owner.email = '"a\x1bb"@lab.test'
    assert "has no address" in run(grid, "notification = complete").warnings[0]


def test_mail_that_was_partly_refused_says_so_and_goes_again_only_to_the_rest(
    grid, mailbox, after, api, client
):
    run(grid, "notify_user = ada@lab.test, bob@lab.test\nnotification = complete")
    grid.finish("1.0")
    mailbox.unknown.add("bob@lab.test")
    after()
    after(10)
    (notification,) = api.ok("GET", "/account/notices")["notices"]
    assert (notification["state"], notification["delivered_to"]) == ("partial", ["ada@lab.test"])
    assert notification["error"] == "The mail server refused bob@lab.test (450 No such mailbox)."
    client.force_login(grid.owner)
    assert "Partly delivered" in client.get("/account/").text
    mailbox.unknown.clear()
    after(60)
    assert (Notification.objects.get().state, mailbox.recipients) == (
        "delivered",
        ["ada@lab.test", "bob@lab.test"],
    )


def test_mail_that_is_refused_is_tried_again_and_in_the_end_given_up(grid, mailbox, after):
    run(grid, f"{TO_ADA}notification = complete")
    grid.finish("1.0")
    mailbox.refusals = 99
    for pause in (0, *delivery.RETRY_DELAYS, 86400):
        after(pause)
    notification = Notification.objects.get()
    assert (notification.state, notification.tries, mailbox.refusals, "Try later" in notification.error) == (
        "failed",
        8,
        91,
        True,
    )
    after(14 * 86400)
    delivery.forget_old()
    assert not Notification.objects.exists()


def test_a_dag_sends_one_summary_whatever_its_nodes_ask_for(flow, mailbox, after):
    flow.write("step.sub", f"{STEP}{TO_ADA}notification = complete\nqueue")
    flow.submit("JOB a step.sub\nJOB b step.sub\nPARENT a CHILD b\nRETRY a 1")
    for name, code in (("a", 1), ("a", 0), ("b", 4)):
        after(5)
        flow.finish(name, code)
    after()
    (message,) = mailbox.messages
    assert "Node b failed. Its job exited with code 4." in message.get_content()

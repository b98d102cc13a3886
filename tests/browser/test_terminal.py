"""A terminal in the browser, on a real job."""

import re

import pytest
from playwright.sync_api import expect

from benchmarks.pools import until
from tests.browser.steps import HELD_SLEEPER, click, first_job, visit, without_reloading

SLEEPER = 'executable = /bin/sleep\narguments = 600\nenvironment = "GREETING=hello"\nqueue'
SOCKET = re.compile(r"/api/v1/jobs/.*/terminal$")

in_the_page = pytest.mark.once("it is about the page's scripts; the test of a restart uses both stacks")


class Terminal:
    def __init__(self, page):
        self.page = page
        self.screen = page.locator(".xterm-rows")
        self.state = page.locator("#terminal-state")

    def open(self, label):
        visit(self.page, f"/jobs/{label}/terminal/")
        self.wait_for_prompt()
        return self

    def wait_for_prompt(self):
        expect(self.state).to_have_text("Connected")
        expect(self.screen).to_contain_text(re.compile(r"[$#]\s*$"))

    def enter(self, line):
        self.page.keyboard.insert_text(line)
        self.page.keyboard.press("Enter")

    def shows(self, text):
        expect(self.screen).to_contain_text(text)

    def answers(self, line, text):
        """The line must not itself contain the text, or its echo would do."""
        assert text not in line
        self.enter(line)
        self.shows(text)


@pytest.fixture
def label(queue):
    return first_job(queue(SLEEPER))


@pytest.fixture
def terminal(page, label):
    return Terminal(page).open(label)


@pytest.mark.config("NUM_CPUS = 2")
def test_a_shell_and_its_scrollback_outlast_a_restart_of_the_server_and_a_reload(pool, page, queue):
    pool.add_agent("node2")  # the server's own agent stops with it
    label = first_job(queue(f'requirements = Machine == "node2"\n{SLEEPER}'))
    visit(page, f"/jobs/{label}/")
    page.get_by_role("link", name="Open terminal").click()
    terminal = Terminal(page)
    terminal.wait_for_prompt()
    page.keyboard.type("kept=$GREETING; echo before-$kept; seq 100\n")
    terminal.shows("99100")

    with without_reloading(page):
        pool.stop()
        expect(terminal.state).to_have_text("Reconnecting")
        terminal.enter("echo during-$kept")
        pool.start()
        terminal.shows("during-hello")
        terminal.answers("echo after-$kept", "after-hello")

    page.reload()
    terminal.wait_for_prompt()
    terminal.answers("echo reloaded-$kept", "reloaded-hello")
    assert terminal.screen.inner_text().count("during-hello") == 1
    expect(terminal.screen).not_to_contain_text("before-hello")
    for _ in range(4):
        page.keyboard.press("Shift+PageUp")
    terminal.shows("before-hello")
    events = pool.api("GET", f"/jobs/{label}/events")[1]["events"]
    assert len([event for event in events if "terminal" in str(event)]) == 1


@in_the_page
def test_no_key_or_output_is_lost_or_doubled_when_the_network_drops(page, label):
    links, lost, broken = [], [], set()

    def relay(browser):
        def carry(direction, receiver):
            return lambda message: lost.append(message) if direction in broken else receiver.send(message)

        server = browser.connect_to_server()
        browser.on_message(carry("input", server))
        server.on_message(carry("output", browser))
        links.append(browser)

    page.route_web_socket(SOCKET, relay)
    terminal = Terminal(page).open(label)
    for count, (direction, last_lost) in enumerate([("input", b"\r"), ("output", b"count-2")], 1):
        broken.add(direction)
        terminal.enter("echo count-$((n += 1))")
        # Handlers run only during a call to the browser
        until(lambda last_lost=last_lost: page.evaluate("true") and last_lost in b"".join(lost))
        links[-1].close(code=3000)
        broken.clear()
        terminal.shows(f"count-{count}")
    terminal.answers("echo sum-$((n))", "sum-2")
    assert re.findall(r"count-\d", terminal.screen.inner_text()) == ["count-1", "count-2"]


@in_the_page
def test_colours_size_full_screen_programs_and_a_flood_work(page, terminal, accessible):
    terminal.answers(r"printf '\e[31m%s \e[38;2;1;2;130m%s\e[m\n' r''ed tr''ue", "red true")
    colours = {"red": "rgb(179, 38, 30)", "true": "rgb(1, 2, 130)"}
    for word, colour in colours.items():
        expect(terminal.screen.get_by_text(word, exact=True)).to_have_css("color", colour)
    click(page, "Switch between light and dark")
    expect(terminal.screen.get_by_text("red", exact=True)).to_have_css("color", "rgb(255, 145, 136)")

    page.locator("#screen").click()
    rows = terminal.screen.locator("> div")
    before = rows.count()
    page.set_viewport_size({"width": 900, "height": 500})
    expect(rows).not_to_have_count(before)
    terminal.answers("echo rows-$(stty size)", f"rows-{rows.count()} ")

    terminal.answers("top", "load average")
    page.keyboard.press("q")
    terminal.wait_for_prompt()

    terminal.answers("timeout --foreground 60 yes fl''ood", "flood")
    page.keyboard.press("Control+c")
    terminal.wait_for_prompt()
    terminal.answers("echo status-$?", "status-130")
    accessible(page)


@in_the_page
def test_text_is_copied_and_pasted_and_the_keyboard_can_leave(page, terminal):
    terminal.answers(r"printf '\e]0;<b>mine\a%s\n' cop''ied-é; cat", "copied-é")
    expect(page).to_have_title(re.compile("^<b>mine · Terminal in job"))
    line = terminal.screen.get_by_text("copied-").bounding_box()
    page.mouse.dblclick(line["x"] + 5, line["y"] + 5)
    for keys in ("Control+c", "Control+Shift+v", "Enter"):
        page.keyboard.press(keys)
    terminal.shows("copied-é" * 3)  # as printed, as echoed, and from cat

    page.keyboard.press("Control+Shift+m")
    expect(page.locator("#keys summary")).to_be_focused()
    page.keyboard.press("Enter")
    page.get_by_label("Support a screen reader").check()
    expect(page.locator(".xterm-accessibility-tree")).to_contain_text("copied-é")


@in_the_page
def test_a_closed_page_gets_its_shell_back_and_old_questions_are_not_answered_again(page, terminal, label):
    terminal.answers(r"kept=yes; printf '\e[c'; read -rsd c kind; echo kind-${kind#*[}", "kind-?1;2")
    visit(page, f"/jobs/{label}/")
    terminal.open(label)
    terminal.answers("echo kept-$kept", "kept-yes")

    with page.context.expect_page() as opening:
        page.get_by_role("link", name="Another terminal").click()
    other = Terminal(opening.value)
    other.wait_for_prompt()
    other.answers("echo kept-${kept:-no}", "kept-no")
    other.page.goto(page.url)
    other.shows("kept-yes")
    expect(terminal.state).to_have_text("Ended")


@in_the_page
def test_the_page_waits_for_its_job_and_says_how_each_shell_ended(pool, page, queue):
    label = first_job(queue(f"{HELD_SLEEPER}queue"))
    terminal = Terminal(page)
    visit(page, f"/jobs/{label}/terminal/")
    expect(page.locator("#progress")).to_contain_text("submitted on hold")
    pool.run("condor_release", label)
    terminal.wait_for_prompt()
    terminal.enter("exit 3")
    expect(terminal.state).to_have_text("Ended with exit code 3")

    click(page, "New shell")
    terminal.wait_for_prompt()
    terminal.answers("echo again-$?", "again-0")
    pool.run("condor_rm", label)
    expect(terminal.state).to_have_text("Ended")
    expect(page.locator("#terminal-controls")).to_have_text("Removed")
    terminal.shows("again-0")


@in_the_page
def test_an_interactive_job_is_extended_and_ended_from_its_terminal(page, queue):
    limit = "+InteractiveJob = true\n+InteractiveTimeLimit = 600"
    terminal = Terminal(page).open(first_job(queue(f"{limit}\n{SLEEPER}")))
    controls = page.locator("#terminal-controls")
    expect(controls).to_contain_text(re.compile(r"min.* left"))
    click(page, "Extend")
    expect(controls).to_contain_text(re.compile(r"1 h.* left"))
    click(page, "End")
    expect(terminal.state).to_have_text("Ended")
    expect(controls).to_have_text("Completed")
    expect(page.locator("#progress")).to_contain_text("has ended. It was ended")

from playwright.sync_api import expect

from tests.browser.steps import HELD_SLEEPER, STUCK, click, confirm, first_job, row, visit, without_reloading


def test_a_push_keeps_ticks_typed_text_focus_and_scroll_position(page, pool, queue):
    made = queue(f"{STUCK}queue 40")
    cluster = made["cluster"]
    visit(page, f"/jobs/?submission={made['id']}&state=idle&sort=id")
    for proc in (1, 2):
        page.get_by_label(f"Tick {cluster}.{proc}", exact=True).check()
    box = page.get_by_label("Constraint")
    box.press_sequentially("RequestMem")
    page.evaluate("scrollTo(0, 300)")

    pool.run("condor_hold", f"{cluster}.2", f"{cluster}.39")
    expect(row(page, f"{cluster}.39")).to_have_count(0)

    expect(box).to_have_value("RequestMem")
    expect(box).to_be_focused()
    assert page.evaluate("scrollY") == 300
    expect(page.locator("[data-tick]:checked")).to_have_count(2)  # even the one that has ceased to match

    click(page, "Remove")
    reason = page.get_by_role("dialog").get_by_label("Reason")
    reason.press_sequentially("wrong in")
    pool.run("condor_hold", f"{cluster}.38")
    expect(row(page, f"{cluster}.38")).to_have_count(0)
    page.keyboard.type("put")
    confirm(page, "Remove")
    expect(page.locator("#notices")).to_contain_text("Removed 2 jobs.")
    expect(page.locator("#jobs tbody tr")).to_have_count(36)
    assert "wrong input" in pool.api("GET", f"/jobs/{cluster}.2")[1]["attributes"]["RemoveReason"]


def test_a_page_that_loses_its_socket_says_so_and_catches_up(page, pool, queue):
    sockets, cut = [], []

    def relay(socket):
        if cut:
            socket.close(code=1012)
        else:
            sockets.append(socket)
            socket.connect_to_server()

    page.route_web_socket("**/live/**", relay)
    label = first_job(queue(f"{HELD_SLEEPER}queue"))
    visit(page, f"/jobs/{label}/")
    warning = page.get_by_text("lost its connection")
    with without_reloading(page):
        cut.append(True)
        sockets[0].close(code=1012)
        expect(warning).to_be_visible()
        pool.run("condor_rm", label)
        expect(page.locator("#state")).to_have_text("Held")
        cut.clear()
        expect(page.locator("#state")).to_have_text("Removed")
        expect(warning).to_be_hidden()


def test_markup_stays_text_in_pages_and_pushes(page, pool, queue):
    markup = "<img/src=x><b/id=jobs>&amp;{{7}}"
    visit(page, "/jobs/")
    made = queue(
        f'executable = /bin/sh\narguments = "-c \'echo $0; echo $0 > a.html\' {markup}"\n+Note = "{markup}"\n'
        "hold = true\nqueue",
        markup,
    )
    label = first_job(made)
    expect(row(page, label).get_by_role("link", name=markup)).to_be_visible()
    expect(page.locator("main img")).to_have_count(0)

    visit(page, f"/jobs/{label}/")
    pool.api("POST", f"/jobs/{label}/release", {"reason": markup})
    expect(page.locator("#story")).to_contain_text(markup)
    expect(page.get_by_role("region", name="Standard output")).to_have_text(markup)
    expect(page.locator("main img")).to_have_count(0)
    with page.expect_download() as download:
        page.get_by_role("link", name="a.html").click()
    assert download.value.path().read_text() == f"{markup}\n"

    for address in ("/", "/submissions/", f"/submissions/{made['id']}/", f"/jobs/{label}/attributes/"):
        visit(page, address)
        expect(page.locator("main")).to_contain_text(markup)
        expect(page.locator("main img")).to_have_count(0)

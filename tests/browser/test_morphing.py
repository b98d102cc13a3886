"""What a push keeps and what it changes. The tests write the pushes, and the real page applies them."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.once("the tests write the pushes, so only the page's scripts are at work")

NOTICE = '<p id="notice">Something has happened.</p>'
LONG_OUTPUT = '<div class="output" tabindex="0"><pre>{}</pre></div>'.format("a line\n" * 200)


@pytest.fixture
def push(page):
    """push(a, b) makes those the children of the page's live part, on lines of their own as in a template."""
    sockets = []
    page.route_web_socket("**/live/**", lambda socket: sockets.append(socket))
    page.goto("/jobs/")
    page.wait_for_function("() => document.querySelector('#live')['htmx-internal-data']?.webSocket")
    count = 0

    def send(*children):
        nonlocal count
        count += 1
        sockets[-1].send("\n".join([f'<div id="jobs" data-push="{count}">', *children, "</div>"]))
        expect(page.locator("#jobs")).to_have_attribute("data-push", str(count))

    return send


def table(*names):
    cell = '<td><input type="checkbox" name="id" value="{0}" data-tick aria-label="{0}"></td><td>{0}</td>'
    rows = "".join(f'<tr id="row-{name}">{cell.format(name)}</tr>' for name in names)
    return f'<div id="rows"><table><tbody>{rows}</tbody></table></div>'


def ticked(page):
    return page.locator("[data-tick]:checked").evaluate_all("boxes => boxes.map((box) => box.value)")


@pytest.mark.parametrize("order", ["cba", "bca", "xaybzc"])
def test_a_tick_and_the_focus_follow_their_row(page, push, order):
    page.evaluate("delete Element.prototype.moveBefore")  # it keeps the focus, and not every browser has it
    push(table(*"abc"))
    page.get_by_label("a", exact=True).check()

    push(table(*order))

    expect(page.locator("#jobs tr")).to_have_text(list(order))
    assert ticked(page) == ["a"]
    expect(page.get_by_label("a", exact=True)).to_be_focused()


@pytest.mark.parametrize(("left", "shown"), [("ac", "abc"), ("c", "bc"), ("xayc", "xabyc"), ("", "b")])
def test_a_ticked_row_that_leaves_stays_dimmed_until_it_is_back(page, push, left, shown):
    push(table(*"abc"))
    page.get_by_label("b", exact=True).check()

    for _ in range(2):
        push(table(*left))
        expect(page.locator("#jobs tr")).to_have_text(list(shown))
        expect(page.locator("tr.stale")).to_have_text(["b"])

    push(table(*"abc"))
    expect(page.locator("#jobs tr")).to_have_text(list("abc"))
    expect(page.locator("tr.stale")).to_have_count(0)
    assert ticked(page) == ["b"]


@pytest.mark.parametrize(
    "frame",
    ["<table>{}</table>", '<table id="ours">{}</table>', '<table><tbody id="ours">{}</tbody></table>'],
)
def test_a_ticked_row_stays_in_any_table(page, push, frame):
    row = '<tr id="row-{0}"><td><input type="checkbox" aria-label="{0}">{0}</td></tr>'
    push(frame.format(row.format("a") + row.format("b")))
    page.get_by_label("a", exact=True).check()

    push(frame.format(row.format("b")))

    expect(page.locator("#jobs tr")).to_have_text(["a", "b"])
    expect(page.locator("tr.stale input")).to_be_checked()


def test_what_the_user_entered_stays_and_other_values_follow_the_server(page, push):
    def fields(value):
        return (
            f'<input id="typed" value="{value}"><input id="untouched" value="{value}">'
            f'<input id="unseen" type="hidden" value="{value}"><textarea id="text">{value}</textarea>'
            '<select id="choice"><option>first</option><option>second</option>'
            f"<option>{value}</option></select>"
            f'<progress id="bar" max="9" value="{value}"></progress>'
        )

    push(fields(1))
    page.locator("#choice").select_option("second")
    page.locator("#text").fill("my text")
    page.locator("#typed").fill("ac")
    page.keyboard.press("ArrowLeft")

    push(NOTICE, fields(2))
    page.keyboard.type("b")

    values = {"typed": "abc", "text": "my text", "choice": "second", "untouched": "2", "unseen": "2"}
    assert {name: page.locator(f"#{name}").input_value() for name in values} == values
    expect(page.locator("#bar")).to_have_attribute("value", "2")


@pytest.mark.parametrize(("attribute", "is_open"), [("", True), ("open", False)])
def test_details_stay_as_the_user_left_them(page, push, attribute, is_open):
    details = f'<details id="more" {attribute}><summary>More</summary>{{}}</details>'
    push(details.format("before"))
    page.locator("#more summary").click()

    push(NOTICE, details.format("after"))

    expect(page.locator("#more")).to_contain_text("after")
    expect(page.locator("#more")).to_have_js_property("open", is_open)


def test_elements_with_no_id_keep_their_state_when_others_appear_above_them(page, push):
    def card(name, count):
        return (
            f"<section><details><summary>{name}</summary></details><input name='{name}'></section>"
            f"<div><details class='{name}'><summary>{count} of {name}</summary></details></div>"
        )

    push(card("old", 1), f"<div>{LONG_OUTPUT}</div>")
    for summary in page.locator("#jobs summary").all():
        summary.click()
    page.locator(".output").evaluate("(box) => box.scrollTo(0, -500)")
    page.locator("[name=old]").fill("typ")

    push(card("new", 1), card("old", 2), f"<div>{LONG_OUTPUT}</div>")
    page.keyboard.type("ed")

    expect(page.locator("#jobs details[open]")).to_have_text(["old", "2 of old"])
    assert [page.locator(f"[name={name}]").input_value() for name in ("new", "old")] == ["", "typed"]
    assert page.locator(".output").evaluate("(box) => box.scrollTop") == -500
    expect(page.locator("#jobs [id]")).to_have_count(0)


def test_a_box_keeps_its_scroll_position_when_something_appears_above_it(page, push):
    push(f'<section id="box">{LONG_OUTPUT}</section>')
    page.locator(".output").evaluate("(box) => box.scrollTo(0, -500)")

    push(NOTICE, f'<section id="box">{LONG_OUTPUT}</section>')

    assert page.locator(".output").evaluate("(box) => box.scrollTop") == -500


@pytest.mark.parametrize("attribute", ["", "data-keep"])
def test_selected_text_stays_selected_when_something_appears_above_it(page, push, attribute):
    box = f'<section id="box" {attribute}><code>result.txt</code></section>'
    push(box)
    page.locator("#box code").select_text()

    push(NOTICE, box)

    assert page.evaluate("getSelection().toString()") == "result.txt"


def test_a_kept_element_is_left_alone_and_loads_afresh_when_its_id_changes(page, push):
    answers = iter(["first run", "second run"])
    page.route("**/output", lambda route: route.fulfill(body=next(answers)))
    loading = '<div id="stdout"><pre hx-get="/output" hx-trigger="load"></pre></div>'

    push(f'<section id="output-1" data-keep>{loading}</section>')
    expect(page.locator("#stdout")).to_have_text("first run")
    push(NOTICE, f'<section id="output-1" data-keep>{loading}</section>')
    expect(page.locator("#stdout")).to_have_text("first run")
    push(f'<section id="output-2" data-keep>{loading}</section>')
    expect(page.locator("#stdout")).to_have_text("second run")

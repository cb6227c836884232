"""Double clicks, slow answers, and pages that are refreshed or out of touch."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.console.tools import Line, button, card, on_sqlite, visit

pytestmark = on_sqlite


@pytest.fixture
def connect():
    with ExitStack() as lines:
        yield lambda server: lines.enter_context(Line(server))


def statuses(server):
    return [job["status"] for job in server.get("/jobs")["jobs"]]


def click_twice(page, control, pause):
    """At one spot, whatever is there by then. Browsers count a second click as such only if it is quick."""
    box = control.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    for count in 1, 2 if pause < 500 else 1:
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        page.wait_for_timeout(pause)


def test_a_double_click_acts_once(trained_site, page, connect):
    server = trained_site.serve_inline(worker=False)
    visit(page, line := connect(server), "models")
    click_twice(page, button(page, "Pin"), 300)
    expect(button(page, "Unpin")).to_be_enabled()
    assert server.get("/models/1")["pinned"]
    with line.slow():
        click_twice(page, button(page, "Retrain"), 700)
    expect(button(page, "Cancel")).to_be_enabled()
    assert line.posts == 1
    assert server.http.post("/console/train").status_code == 303  # as without the script
    assert statuses(server) == ["queued", "succeeded"]

    server.post("/train")
    expect(button(page, "Cancel").last).to_be_enabled()
    expect(button(page, "Cancel")).to_have_count(2)
    expect(button(page, "Cancel").first).to_be_enabled()
    click_twice(page, button(page, "Cancel").first, 300)
    expect(card(page, "Recent jobs")).to_contain_text("cancelled")
    expect(button(page, "Cancel")).to_be_enabled()
    assert statuses(server) == ["queued", "cancelled", "succeeded"]


def test_a_button_that_a_refresh_has_just_put_under_the_pointer_takes_no_click(trained_site, page):
    server = trained_site.serve_inline(worker=False)
    first, _ = server.post("/train"), server.post("/train")
    visit(page, server, "models")
    page.evaluate("""() => new MutationObserver(() => {
        if (document.querySelectorAll(".job").length === 1) document.querySelector(".job button").click();
    }).observe(document.querySelector("#activity"), {childList: true})""")
    server.http.post("/console/cancel", params={"job": first["id"]})
    expect(button(page, "Cancel")).to_have_count(1)
    expect(button(page, "Cancel")).to_be_enabled()
    assert statuses(server) == ["queued", "cancelled", "succeeded"]


def test_try_it_takes_each_answer_once_and_loses_none(trained, page, connect):
    visit(page, line := connect(trained), "try")
    click_twice(page, button(page, "5").first, 300)
    for _ in range(5):
        page.keyboard.down("4")  # all but the first are repeats
        page.wait_for_timeout(100)
    page.keyboard.up("4")
    expect(page.locator("#answers .given")).to_have_text(["4", "5"])

    expect(button(page, "3").nth(2)).to_be_enabled()  # it is held at first, as it now belongs to another item
    asked = page.locator("#questions bdi").all_inner_texts()[:3]
    with line.slow():
        page.keyboard.press("1")
        page.keyboard.press("2")
        button(page, "3").nth(2).click()
    expect(page.locator("#answers .given")).to_have_text(["3", "2", "1", "4", "5"])
    assert page.locator("#answers bdi").all_inner_texts()[2::-1] == asked


def test_a_refresh_keeps_what_someone_is_doing(trained, page, connect):
    visit(page, trained, "models")
    page.get_by_label("Algorithm").select_option("cpmf")
    page.get_by_text("Parameters of").click()
    page.get_by_label("Effort").focus()
    trained.train()
    expect(page.locator(".versions > li")).to_have_count(2)
    expect(page.get_by_label("Algorithm")).to_have_value("cpmf")
    expect(page.get_by_label("Effort")).to_be_focused()
    expect(page.locator("details")).to_have_attribute("open", "")

    visit(page, line := connect(trained), "scenario")
    with line.slow():
        page.get_by_label("Items", exact=True).fill("2")
        page.wait_for_timeout(500)
        page.get_by_label("Items", exact=True).fill("4")
        page.get_by_label("Name").fill("no good")
    expect(page.locator("[data-item]")).to_have_count(4)
    button(page, "Save").click()
    expect(page.locator("#problem")).to_contain_text("Name: may have up to 64 letters")
    expect(page.get_by_label("Name")).to_have_value("no good")

    page.get_by_label("Name").fill("home")
    with line.slow():
        button(page, "Save").click()
        page.get_by_label("Items", exact=True).fill("3")
        page.wait_for_timeout(500)
    expect(page.locator("[data-item]")).to_have_count(3)
    expect(page.locator("#options")).to_contain_text("Not saved yet")
    button(page, "Save").click()
    expect(page.locator("#options")).to_contain_text("Saved.")
    assert trained.get("/scenarios/home")["options"] == {"n": 3}


def test_an_import_is_not_replaced_by_a_refresh_and_stores_only_what_was_checked(server, page, connect, tmp_path):
    (file := tmp_path / "ratings.csv").write_text("ada,alien,5\n")
    visit(page, line := connect(server))
    page.get_by_label("File", exact=True).set_input_files(file)
    with line.slow():
        button(page, "Check the file").dblclick()
        server.rate("ben", "heat", 3)
        page.wait_for_timeout(2500)
        expect(button(page, "Checking…")).to_be_disabled()
    expect(button(page, "Import")).to_be_visible()
    assert line.posts == 1
    page.get_by_label("It holds").select_option("users")
    expect(button(page, "Import")).to_have_count(0)


def test_a_page_says_when_it_is_out_of_touch_and_recovers(trained, page):
    visit(page, trained)
    page.context.set_offline(True)
    expect(page.get_by_text("Out of touch with the service")).to_be_visible()
    trained.post("/events", [{"user": "ada", "item": number, "type": "view"} for number in range(1234)])
    page.context.set_offline(False)
    expect(page.locator(".tiles")).to_contain_text("1,234")
    expect(page.get_by_text("Out of touch with the service")).to_be_hidden()


def test_a_page_says_when_it_is_signed_out_and_that_an_action_was_not_done(trained_site, page):
    server = trained_site.serve_inline(worker=False, admin_key="the-key")
    key = server.post("/keys", {"scope": "admin"})

    def sign_in(tab, secret):
        tab.get_by_label("Admin key").fill(secret)
        button(tab, "Sign in").click()
        expect(tab.locator("body")).to_have_attribute("data-touch", "live")

    page.goto(f"{server.url}/console/models")
    sign_in(page, key["key"])
    page.get_by_label("Algorithm").select_option("pmf")
    server.call("DELETE", f"/keys/{key['id']}")
    expect(page.get_by_text("You are signed out")).to_be_visible()
    button(page, "Retrain").click()
    expect(page.locator("#problem")).to_contain_text("That was not done")
    with page.context.expect_page() as other:
        page.get_by_role("link", name="Sign in in another tab").click()
    sign_in(other.value, "the-key")
    expect(page.get_by_text("You are signed out, so")).to_be_hidden()
    button(page, "Retrain").click()
    expect(button(page, "Cancel")).to_be_visible()
    assert [job["request"]["algorithm"] for job in server.get("/jobs")["jobs"]] == ["pmf", "auto"]

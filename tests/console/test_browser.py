"""The main flows, in headless Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.support import world

on_sqlite = pytest.mark.parametrize("new_site", ["sqlite"], indirect=True)


def listed(scope):
    return scope.locator("[data-item]").evaluate_all("rows => rows.map(row => row.dataset.item)")


def card(page, heading):
    return page.locator("section", has=page.get_by_role("heading", name=heading, exact=True))


def search(page, text):
    page.keyboard.press("/")
    page.keyboard.type(text)
    page.keyboard.press("Enter")
    page.wait_for_url(re.compile("q="))


@on_sqlite
def test_from_an_empty_service_to_a_live_model_by_upload(server, page, tmp_path):
    file = tmp_path / "ratings.csv"
    rows = [f"{row['user']},{row['item']},{row['rating'] * 2}" for row in world.ratings()]
    file.write_text("\n".join(["user,item,rating", *rows]))
    page.goto(server.url)
    page.get_by_label("File", exact=True).set_input_files(file)
    page.get_by_label("Rating scale").fill("1,7")
    page.get_by_role("button", name="Import").click()
    expect(page.get_by_role("alert")).to_contain_text("scale")
    expect(page.get_by_label("Rating scale")).to_have_value("1,7")
    assert server.get("/stats")["ratings"] == 0

    page.get_by_label("File", exact=True).set_input_files(file)
    page.get_by_label("Rating scale").fill("1,10")
    page.get_by_role("button", name="Import").click()
    expect(page.get_by_role("heading", name="Imported")).to_be_visible()
    expect(page.get_by_label("It holds")).to_have_value("ratings")
    page.get_by_role("link", name="Go to the overview").click()
    expect(page.locator(".tiles")).to_contain_text(f"{len(rows):,}")
    server.post("/train")  # the open page has to notice by itself
    expect(page.get_by_role("heading", name=re.compile(r"Version \d+ live"))).to_be_visible()
    expect(page.get_by_role("heading", name="Prediction error")).to_contain_text("lower")


@on_sqlite
@pytest.mark.parametrize("path", ["user?id=drama-fan-2", 'try?given={"drama-0":5}'])
def test_a_list_that_was_opened_before_the_first_model_gets_its_reasons_by_itself(server, page, path):
    world.fill(server)
    page.goto(f"{server.url}/console/{path}")
    expect(page.locator("main")).to_contain_text("No model is live yet")
    server.post("/train")
    expect(page.locator("main")).to_contain_text("From version")
    expect(page.locator("[data-item]").first).to_contain_text("Because of")


@on_sqlite
def test_a_visitors_list_follows_each_rating_and_nothing_is_stored(trained, page):
    stats = trained.get("/stats")
    page.goto(f"{trained.url}/console/try")
    assert listed(page) == trained.listed()
    search(page, "horror")
    page.get_by_role("group", name="Rate Horror 3").get_by_role("link", name="5").press("Enter")
    expect(page.locator("#rated li")).to_have_count(1)
    assert listed(page) == trained.listed(ratings=[{"item": "horror-3", "rating": 5}])
    expect(page.locator("#list")).to_contain_text("Because of Horror 3")
    expect(page.locator("#rate-4-5")).to_be_focused()

    asked = page.locator("#questions bdi").nth(3).inner_text()
    page.keyboard.press("2")
    expect(page.locator("#rated li").first).to_have_text(re.compile(rf"{asked}\s+2\s+Undo"))
    expect(page.locator("#questions").get_by_text(asked, exact=True)).to_have_count(0)
    page.go_back()
    expect(page.locator("#rated li")).to_have_count(1)
    page.get_by_role("link", name="Undo Horror 3").click()
    expect(page.get_by_role("heading", name="Everyone’s list")).to_be_visible()
    assert trained.get("/stats") == stats


@on_sqlite
def test_retrain_compare_roll_back_unpin_and_cancel(trained, page):
    first = trained.get("/stats")["model_version"]
    page.goto(f"{trained.url}/console/models")
    page.get_by_label("Algorithm").select_option("pmf")
    page.get_by_role("button", name="Retrain").click()
    expect(page.locator(".versions > li")).to_have_count(2)
    assert trained.get(f"/models/{first + 1}")["algorithm"] == "pmf"
    trained.post(f"/models/{first + 1}/activate")

    page.goto(f"{trained.url}/console/user?id=comedy-fan-1")
    page.get_by_role("navigation", name="Compare with").get_by_role("link", name=f"v{first}").click()
    expect(card(page, f"Version {first}")).to_be_visible()
    for version in first, first + 1:
        assert listed(card(page, f"Version {version}")) == trained.top("comedy-fan-1", version=version)

    page.get_by_role("link", name="Models").click()
    page.get_by_role("button", name="Activate").click()
    expect(page.locator(".versions > li").last).to_contain_text("pinned")
    assert trained.get("/stats")["model_version"] == first
    page.get_by_role("button", name="Unpin").click()
    expect(page.get_by_role("button", name="Pin", exact=True)).to_be_visible()
    assert not trained.get(f"/models/{first}")["pinned"]

    endless = trained.post("/train", {"algorithm": "fm", "params": {"sweeps": 10_000, "rank": 256}})
    expect(page.get_by_role("progressbar")).to_be_visible()
    page.get_by_role("button", name="Cancel").press("Enter")
    expect(card(page, "Recent jobs")).to_contain_text("cancelled")
    assert trained.get(f"/jobs/{endless['id']}")["status"] == "cancelled"


@on_sqlite
def test_find_a_user_and_hide_their_top_item(trained, page):
    page.goto(f"{trained.url}/console/explore")
    search(page, "drama-fan-2")
    page.get_by_role("link", name="drama-fan-2", exact=True).click()
    expect(page.locator("#ratings li")).to_have_count(15)
    best, *_ = top = trained.top("drama-fan-2")
    assert listed(page) == top
    predicted = trained.get("/predict", user="drama-fan-2", item=best)
    expect(page.locator("[data-item]").first).to_contain_text(f"{predicted['low']:.1f} to {predicted['high']:.1f}")
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#ratings li")).to_have_count(3)

    page.locator("[data-item] a").first.click()
    expect(card(page, "Similar items")).to_be_visible()
    assert listed(page) == [entry["item"] for entry in trained.get(f"/similar/{best}")["items"]]
    page.get_by_role("button", name="Hide").click()
    expect(page.get_by_text("This item is hidden")).to_be_visible()
    assert best not in trained.top("drama-fan-2")
    page.get_by_role("button", name="Show in lists again").click()
    expect(page.get_by_role("button", name="Hide")).to_be_visible()
    assert trained.top("drama-fan-2") == top


@on_sqlite
def test_odd_titles_and_ids_stay_text_and_every_page_fits_a_phone(trained, page):
    markup = "\"'><img src=x onerror=alert(1)>{{7*7}}"
    odd, title = f"../a\nb?c#50%&{markup}", f"odd {markup} {'w' * 200}"
    trained.post("/items", {"item": odd, "title": title, "features": {markup: [markup], "long": "w" * 200}})
    trained.post("/users", {"user": odd, "features": {markup: markup}})
    trained.rate(odd, odd, 5, context={markup: markup})
    page.set_viewport_size({"width": 360, "height": 740})

    def check(heading):
        expect(page.locator("h1")).to_contain_text(heading)
        assert page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360, page.url

    for path, heading in {"": "Overview", "console/models": "Models", "console/import": "Import"}.items():
        page.goto(f"{trained.url}/{path}")
        check(heading)
    page.goto(f"{trained.url}/console/explore")
    search(page, markup)
    check("Explore")
    card(page, "Users").get_by_role("link").click()
    check(markup)
    page.locator("#ratings li a").click()
    check(title)
    page.get_by_role("button", name="Hide").click()
    expect(page.get_by_text("This item is hidden")).to_be_visible()
    assert trained.get("/items", q="odd")["items"][0]["hidden"]
    page.get_by_role("link", name="Try it").click()
    page.wait_for_load_state()
    search(page, "odd")
    page.get_by_role("link", name="4", exact=True).click()
    expect(page.locator("#rated")).to_contain_text(title)
    check("Try it")


def test_signing_in_leads_back_to_the_page_that_was_asked_for(sqlite_site, page):
    server = sqlite_site.serve_inline(worker=False, admin_key="open sesame")
    page.goto(f"{server.url}/console/explore?q=alien")
    for key in "wrong", "open sesame":
        page.get_by_label("Admin key").fill(key)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_count(int(key == "wrong"))
    expect(page.get_by_role("searchbox")).to_have_value("alien")
    assert page.evaluate("document.cookie") == ""
    assert page.evaluate("fetch('/stats').then(answer => answer.status)") == 401
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Admin key")).to_be_visible()
    assert page.context.cookies() == []

"""The main paths, in headless browsers."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.tools import button, card, everywhere, listed, on_sqlite, search, visit
from tests.support import world
from tests.support.server import Site


@everywhere
def test_from_an_empty_service_to_a_live_model_with_the_file_chosen_once(server, page, tmp_path):
    file = tmp_path / "ratings.csv"
    rows = [f"{row['user']},{row['item']},{row['rating'] * 2 - (row['rating'] == 1)}" for row in world.ratings()]
    file.write_text("\n".join(["user,item,rating", *rows]))
    visit(page, server)
    page.get_by_label("File", exact=True).set_input_files(file)
    button(page, "Check the file").click()
    expect(page.locator("#outcome")).to_contain_text("outside the scale")
    button(page, "Check with “Rating scale: 1 to 10”").click()
    expect(page.locator("#outcome")).to_contain_text(f"This would add {len(rows):,} ratings")
    expect(page.get_by_label("Rating scale")).to_have_value("1 to 10")
    assert (server.get("/stats")["ratings"], server.get("/stats")["rating_max"]) == (0, 5)

    button(page, "Import").click()
    expect(page.get_by_role("heading", name="Imported")).to_be_visible()
    expect(page.get_by_label("It holds")).to_have_value("ratings")
    expect(page.get_by_label("File", exact=True)).to_have_value("")
    page.go_back()
    expect(page.locator(".tiles")).to_contain_text(f"{len(rows):,}")
    server.post("/train")  # the open page has to notice by itself
    expect(page.get_by_role("heading", name=re.compile(r"Version \d+ live"))).to_be_visible()
    expect(card(page, "Predicted ratings")).to_contain_text("closer than")


@on_sqlite
@pytest.mark.parametrize("path", ["user?id=drama-fan-2", 'try?given={"drama-0":5}'])
def test_a_list_that_was_opened_before_the_first_model_gets_its_reasons_by_itself(server, page, path):
    world.fill(server)
    visit(page, server, path)
    expect(page.locator("main")).to_contain_text("No model is live yet")
    server.post("/train")
    expect(page.locator("main")).to_contain_text("From version")
    expect(page.locator("[data-item]").first).to_contain_text("Because of")


@everywhere
def test_a_visitors_list_follows_each_rating_and_nothing_is_stored(trained, page):
    stats = trained.get("/stats")
    visit(page, trained, "try?utm_source=mail")
    assert listed(page) == trained.listed()
    search(page, "horror 3")
    expect(page.get_by_role("group", name="Horror 3")).to_be_focused()
    page.keyboard.press("5")
    expect(page.locator("#answers li")).to_have_count(1)
    assert listed(page) == trained.listed(ratings=[{"item": "horror-3", "rating": 5}])
    expect(page.locator("#list")).to_contain_text("Because of Horror 3")
    expect(page.get_by_role("searchbox")).to_have_value("")

    asked = page.locator("#questions bdi").nth(3).inner_text()
    button(page.get_by_role("group", name=asked, exact=True), "2").press("Enter")
    expect(page.locator("#answers li").first).to_have_text(re.compile(rf"{asked}\s+2\s+Undo"))
    expect(page.locator("#questions").get_by_text(asked, exact=True)).to_have_count(0)
    page.go_back()
    expect(page.locator("#answers li")).to_have_count(1)
    search(page, "horror 3")
    rated = page.get_by_role("group", name="Horror 3")
    expect(rated.get_by_role("button", pressed=True)).to_have_text("5")
    expect(button(rated, "Skip")).to_have_count(0)
    button(page, "Undo Horror 3").click()
    expect(page.get_by_role("heading", name="Everyone’s list")).to_be_visible()
    assert trained.get("/stats") == stats


@everywhere
def test_retrain_compare_roll_back_unpin_and_cancel(trained, page):
    first = trained.get("/stats")["model_version"]
    visit(page, trained, "models")
    page.get_by_label("Algorithm").select_option("pmf")
    button(page, "Retrain").click()
    expect(page.locator(".versions > li")).to_have_count(2)
    assert trained.get(f"/models/{first + 1}")["algorithm"] == "pmf"
    trained.post(f"/models/{first + 1}/activate")

    visit(page, trained, "user?id=comedy-fan-1")
    page.get_by_role("navigation", name="Compare with").get_by_role("link", name=f"v{first}").click()
    expect(card(page, f"Version {first}")).to_contain_text("Trained on")
    expect(card(page, f"Version {first}").locator(".badge")).to_have_count(0)
    for version in first, first + 1:
        assert listed(card(page, f"Version {version}")) == trained.top("comedy-fan-1", version=version)

    visit(page, trained, "models")
    button(page, "Activate").click()
    expect(page.locator(".versions > li").last).to_contain_text("pinned")
    assert trained.get("/stats")["model_version"] == first
    button(page, "Unpin").click()
    expect(button(page, "Pin")).to_be_visible()
    assert not trained.get(f"/models/{first}")["pinned"]

    endless = trained.post("/train", {"algorithm": "fm", "params": {"sweeps": 10_000, "rank": 256}})
    expect(page.get_by_role("progressbar")).to_be_visible()
    button(page, "Cancel").click()
    expect(card(page, "Recent jobs")).to_contain_text("cancelled")
    assert trained.get(f"/jobs/{endless['id']}")["status"] == "cancelled"


@everywhere
def test_find_a_user_and_hide_their_top_item(trained, page):
    visit(page, trained, "explore")
    search(page, "drama-fan-2")
    page.get_by_role("link", name="drama-fan-2", exact=True).click()
    expect(page.locator("#history li")).to_have_count(15)
    best, *_ = top = trained.top("drama-fan-2")
    assert listed(page) == top
    predicted = trained.get("/predict", user="drama-fan-2", item=best)
    expect(page.locator("[data-item]").first).to_contain_text(f"{predicted['low']:.1f} to {predicted['high']:.1f}")
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#history li")).to_have_count(3)

    page.locator("[data-item] a").first.click()
    expect(card(page, "Similar items")).to_be_visible()
    assert listed(page) == [entry["item"] for entry in trained.get(f"/similar/{best}")["items"]]
    page.get_by_role("button", name="Hide").click()
    expect(page.get_by_text("This item is hidden")).to_be_visible()
    assert best not in trained.top("drama-fan-2")
    visit(page, trained, "explore")
    page.get_by_role("link", name="Hidden items").click()
    card(page, "Hidden items").get_by_role("link").click()
    button(page, "Show in lists again").click()
    expect(page.get_by_role("button", name="Hide")).to_be_visible()
    assert trained.top("drama-fan-2") == top


@everywhere
def test_a_scenario_from_its_preview_to_an_experiments_winner(trained, page):
    visit(page, trained, "scenario")
    page.get_by_label("Name").fill("home")
    page.get_by_label("Preview for the user").fill("horror-fan-0")
    page.get_by_label("Only items where").fill("genre:drama\nyeer>=2000")
    expect(page.locator("#preview")).to_contain_text("yeer")
    page.get_by_label("Only items where").fill("genre:drama\nyear>=2000")
    page.get_by_label("Items", exact=True).fill("3")
    expect(page.locator("[data-item]")).to_have_count(3)
    assert listed(page) == trained.top("horror-fan-0", n=3, where=["genre:drama", "year>=2000"])
    button(page, "Save").click()
    expect(page.locator("#call")).to_have_text(f"curl '{trained.url}/recommend/horror-fan-0?scenario=home'")
    assert trained.get("/scenarios/home/stats")["lists"] == 0
    assert listed(page) == trained.top("horror-fan-0", scenario="home")

    page.get_by_role("link", name="Start an experiment").click()
    page.get_by_label("Name").fill("first")
    button(page, "Start").click()
    expect(page.locator("main")).to_contain_text("No winner yet")
    lists = [trained.get(f"/recommend/visitor-{number}", scenario="home") for number in range(300)]
    clicks = [{"user": one["user"], "list_id": one["list_id"]} for one in lists if one["arm"] == "trending"]
    trained.post("/events", [click | {"item": "drama-1", "type": "view"} for click in clicks])
    expect(page.locator("main")).to_contain_text("trending wins")
    expect(page.locator(".intervals")).to_contain_text("-100.0%")
    button(page, "Adopt the winner").click()
    expect(page.locator("h1")).to_contain_text("adopted: trending")
    assert trained.get("/scenarios/home")["options"]["order"] == "trending"
    visit(page, trained, "scenario?name=home")
    expect(page.get_by_role("img", name=re.compile(f"clicks, {len(clicks)} in all"))).to_be_visible()
    expect(page.get_by_label("Order")).to_have_value("trending")


@everywhere
def test_a_service_with_events_alone(server, page, tmp_path):
    file = tmp_path / "log.csv"
    kinds = {1: "view", 2: "view", 3: "view", 4: "cart", 5: "purchase"}
    rows = [f"{row['user']},{row['item']},{kinds[row['rating']]}" for row in world.ratings()]
    file.write_text("\n".join(["user,item,type", *rows]))
    visit(page, server, "events")
    page.get_by_role("link", name="Upload events").click()
    expect(page.locator("body")).to_have_attribute("data-touch", "live")
    page.get_by_label("File", exact=True).set_input_files(file)
    button(page, "Check the file").click()
    button(page, "Import").click()
    expect(page.get_by_role("heading", name="Imported")).to_be_visible()
    visit(page, server, "events")
    page.get_by_label("purchase", exact=True).check()
    button(page, "Save the goal").click()
    expect(page.locator("#goal")).to_contain_text("It is now purchase")
    assert server.get("/settings")["goal"] == ["purchase"]
    server.train()
    visit(page, server, "try")
    button(page, "purchase").first.click()
    expect(page.locator("#list")).to_contain_text("(purchase)")
    for path in "", "models", "user?id=horror-fan-0", "item?id=horror-1", "try":
        visit(page, server, path)
        expect(page.locator("main")).not_to_contain_text(re.compile(r"rating|RMSE|★"))


def test_clicks_in_the_demos_shop_change_its_rows_and_arrive_in_the_reports(page, tmp_path):
    site = Site(tmp_path)
    try:
        server = site.serve("--demo", admin_key="the-key")
        page.goto(f"{server.url}/console/shop")
        page.get_by_label("Admin key").fill("the-key")
        button(page, "Sign in").click()
        before = server.get("/experiments/personal-picks")
        assert before["winner"] == "personal"
        film = card(page, "Picked for you").get_by_role("button").first
        genre = film.get_attribute("data-genre")
        film.dblclick()
        expect(card(page, "More like this").get_by_role("button").first).to_have_attribute("data-genre", genre)
        with page.expect_response("**/events"):
            button(page, "Buy").click()
        after = server.get("/experiments/personal-picks")
        assert sum(arm["clicks"] - before["arms"][name]["clicks"] for name, arm in after["arms"].items()) == 2
        server.process.stop()  # in good order, so that it deletes its data
    finally:
        site.close()


@on_sqlite
def test_odd_titles_and_ids_stay_text_and_every_page_fits_a_phone(trained, page):
    markup = "\"'><img src=x onerror=alert(1)>{{7*7}}"
    odd, title = f"../a\nb?c#50%&{markup}", f"odd {markup} {'w' * 200}"
    trained.post("/items", {"item": odd, "title": title, "features": {markup: [markup], "long": "w" * 200}})
    trained.post("/users", {"user": odd, "features": {markup: markup}})
    trained.rate(odd, odd, 5, context={markup: markup})
    trained.post("/events", {"user": odd, "item": odd, "type": markup})
    trained.call("PUT", "/scenarios/home", {"where": {markup: markup}, "fields": [markup]})
    trained.post("/experiments", {"name": "odd", "scenario": "home", "arms": {markup: {}, title: {"n": 2}}})
    page.set_viewport_size({"width": 360, "height": 740})

    def check(heading):
        expect(page.locator("h1")).to_contain_text(heading)
        assert page.locator("img").count() == 0
        for size in "150%", "":
            page.evaluate("size => { document.documentElement.style.fontSize = size }", size)
            assert page.evaluate("document.documentElement.scrollWidth") == 360, (page.url, size)

    headings = {"": "Overview", "scenario?name=home": "home", "experiment?name=odd": "odd"}
    for path in *headings, "events", "scenarios", "experiments", "models", "import", "explore":
        visit(page, trained, path)
        check(headings.get(path, path.title()))
    search(page, markup)
    check("Explore")
    card(page, "Users").get_by_role("link").click()
    check(markup)
    page.locator("#history li a").first.click()
    check(title)
    page.get_by_role("button", name="Hide").click()
    expect(page.get_by_text("This item is hidden")).to_be_visible()
    assert trained.get("/items", q="odd")["items"][0]["hidden"]
    visit(page, trained, "try")
    search(page, "odd")
    button(page, "4").click()
    expect(page.locator("#answers")).to_contain_text(title)
    expect(page.get_by_role("link", name="Your list:")).to_be_in_viewport()
    check("Try it")


@on_sqlite
def test_the_api_reference_needs_no_internet(server, page):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(f"{server.url}/docs")
    expect(page.get_by_text("/recommend/{user}", exact=True)).to_be_visible()
    assert all(url.startswith((server.url, "data:")) for url in asked)

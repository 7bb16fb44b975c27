"""Each page of the console, in Chromium."""

import re
from urllib.parse import urlencode

import pytest
import sqlalchemy as sa
from playwright.sync_api import expect

from app.console import site
from app.console.session import COOKIE, entry_link
from engine.events import DAY, now
from store.journal import head_position
from store.keys import Scope, create_key, revoke_key
from store.runs import recent_runs
from store.schema.log import events
from store.values import format_moment
from tests.support.nextbuy import KEY, Installation, encoded
from tests.support.operations import publish_copy
from tests.support.processes import wait_until

HOSTILE = "<script>alert(1)</script>"
HOSTILE_ID = '"><img src=x onerror=alert(2)>/&id=1'
OPEN = {"/console/login", "/console/enter", "/console/static/{name}"}
GUARDED = [
    (*route.methods, route.path)
    for module in site.MODULES
    for route in module.pages.routes
    if route.path not in OPEN
]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def shop(tmp_path_factory, trained_shop):
    with trained_shop.install(Installation(tmp_path_factory.mktemp("console"))).serve() as server:
        fields = dict.fromkeys(("title", "brand", "description"), HOSTILE)
        fields |= {
            "categories": [HOSTILE],
            "attributes": {HOSTILE: HOSTILE},
            "image_url": "javascript:alert(3)",
        }
        server.client.ok("PUT", f"/items/{encoded(HOSTILE_ID)}", fields)
        yield server


@pytest.fixture
def anonymous(browser, shop):
    """A tab in which any dialog, script error or breach of the content policy fails the test."""
    with browser.new_context(base_url=shop.url) as context:
        page, trouble = context.new_page(), []
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("pageerror", trouble.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and trouble.append(line.text))
        yield page
    assert trouble == []


@pytest.fixture
def page(anonymous):
    sign_in(anonymous, KEY)
    return anonymous


def sign_in(page, key, url=""):
    page.goto(f"{url}/console")
    page.get_by_label("Admin key").fill(key)
    press(page, "Sign in")


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def figure(page, name):
    return page.locator(".figures div", has=page.get_by_text(name, exact=True)).locator("dd")


def edges(page):
    return [title.strip() for title in page.locator(".edge title").all_text_contents()]


def test_only_an_admin_key_signs_in_and_its_revocation_signs_out(anonymous, shop):
    page, database = anonymous, shop.installation.database
    (_, reader), (admin_id, admin) = (
        create_key(database, "", [scope]) for scope in (Scope.READ, Scope.ADMIN)
    )
    with shop.connect(admin) as client:
        wait_until(lambda: client.get("/status").is_success)
    for key in ("wrong", reader):
        sign_in(page, key)
        expect(page.get_by_role("alert")).to_have_text("That is not an admin key.")
    sign_in(page, admin)
    expect(page).to_have_title("Overview · Nextbuy")
    [cookie] = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"], cookie["path"]) == (True, "Lax", "/console")

    press(page, "Sign out")
    expect(page).to_have_title("Sign in · Nextbuy")
    sign_in(page, admin)
    expect(page).to_have_title("Overview · Nextbuy")
    revoke_key(database, admin_id)
    wait_until(lambda: page.reload().url.endswith("/console/login"))


def test_every_page_needs_a_sign_in_and_every_form_its_token(page, shop):
    expect(page).to_have_title("Overview · Nextbuy")
    cookie = {"Cookie": f"{COOKIE}={page.context.cookies()[0]['value']}"}
    assert len(GUARDED) > 10
    with shop.connect(None) as client:
        for method, path in GUARDED:
            assert client.request(method, path).headers["location"] == "/console/login"
            if method == "POST":
                for form in ({}, {"csrf": "guessed"}):
                    assert client.post(path, data=form, headers=cookie).status_code == 403
        assert client.get("/status", headers=cookie).status_code == 401


def test_an_empty_console_says_what_to_do_and_an_old_log_still_shows(anonymous, embedded):
    page = anonymous
    with embedded.serve() as server:
        sign_in(page, KEY, server.url)
        expect(page).to_have_title("Overview · Nextbuy")
        wait_until(lambda: "still being counted" not in page.reload().text())
        expect(page.locator("#next-steps")).to_contain_text("nextbuy import events")
        for name in ("Models", "Shopper", "Catalogue", "Experiments", "Playground"):
            page.get_by_role("navigation", name="Console").get_by_text(name).click()
            expect(page.get_by_role("heading", level=1)).to_have_text(name)

        server.client.track("ada", "hat", timestamp="2019-03-04T10:00:00Z")
        wait_until(lambda: "The log ends on 2019-03-04" in page.goto(f"{server.url}/console").text())
        assert page.locator(".bars title").all_text_contents() == ["Mar 4: 1 view"]
        page.goto(f"{server.url}/console/catalogue")
        expect(page.locator(".cards h3")).to_have_text(["hat"])


def test_the_overview_shows_the_log_and_what_the_shelves_earned(page, shop):
    lists = [shop.client.ok("GET", f"/recommend/{user}", shelf="home") for user in ("u1", "u2", "u3", "new")]
    shop.client.track("u1", "i1", "buy", value=1234.5, recommendation_id=lists[0]["recommendation_id"])
    shop.client.track("u2", "i1", recommendation_id=lists[1]["recommendation_id"])
    wait_until(lambda: "still being counted" not in page.goto("/console?days=7").text())
    in_window = sa.select(events.c.event, sa.func.count()).where(events.c.at >= (now() // DAY - 6) * DAY)
    with shop.installation.database.read() as connection:
        logged = dict(connection.execute(in_window.group_by(events.c.event)).all())

    expect(figure(page, "Events")).to_have_text(f"{sum(logged.values()):,}")
    expect(page.locator("#funnel b")).to_have_text(
        [f"{logged[name]:,}" for name in ("view", "favorite", "cart", "buy")]
    )
    bars = [title.split()[-2:] for title in page.locator(".bars title").all_text_contents()]
    assert sum(int(count.replace(",", "")) for count, name in bars if name == "buy") == logged["buy"]
    row = page.locator("#attribution tr", has_text="home").locator("td")
    expect(row).to_have_text(["4", "50.0%", "25.0%", "1", "1,234.50", "25.0%"])
    expect(page.locator("#health")).to_contain_text(lists[0]["model_version"])


def test_models_are_compared_trained_rolled_back_and_promoted(page, shop, trained_shop):
    installation = shop.installation
    registry = installation.settings.registry(installation.database)
    publish_copy(registry, trained_shop.bundle, "newer")
    publish_copy(registry, trained_shop.bundle, "worse", refusal=f"It lost to {HOSTILE}.")
    page.goto("/console/models")
    accuracy = registry.live().report["accuracy"]
    expect(page.locator("#accuracy tbody tr")).to_contain_text(
        [f"{row['ndcg']:.3f}" for row in accuracy.values()]
    )
    expect(page.locator("#accuracy")).to_contain_text("baseline")
    expect(page.get_by_role("img", name="DBMR loss")).to_be_visible()
    page.get_by_role("link", name="worse").click()
    expect(page.locator("#gate")).to_contain_text(f"It lost to {HOSTILE}.")

    def after(button, notice):
        press(page, button)
        expect(page.get_by_role("status")).to_contain_text(notice)
        return shop.client.ok("GET", "/readyz")["model_version"], registry.live().pinned

    assert after("Roll back", "Rolled back") == (trained_shop.version, True)
    assert after("Release the pin", "Released") == (trained_shop.version, False)
    assert after("Promote", "now live") == ("newer", False)
    after("Train now", "queued")
    assert recent_runs(installation.database, 1)[0].status == "queued"


def test_a_shopper_has_a_timeline_a_path_graph_and_reasons(page, shop):
    trip = [("i1", "view"), ("i1", "cart"), ("i2", "cart"), (HOSTILE_ID, "view"), (HOSTILE_ID, "cart")]
    for minutes, (item_id, event) in enumerate(trip):
        shop.client.track(
            HOSTILE_ID, item_id, event, timestamp=format_moment(now() - (9 - minutes) * 60_000_000)
        )
    page.goto("/console/shopper")
    page.get_by_label("User id").fill(HOSTILE_ID)
    press(page, "Look up")
    expect(page.locator("#timeline .event")).to_have_text([event for _, event in reversed(trip)])
    expect(page.locator("#timeline a").first).to_have_text(HOSTILE)
    assert edges(page) == ["start to view: 1.00", "start to cart: 0.33", "view to cart: 0.67"]
    expect(page.locator('#recommended [data-item="i1"] .reason')).to_have_text("In the cart")


def test_the_catalogue_is_searched_and_a_hostile_title_stays_text(page):
    page.goto("/console/catalogue")
    first_page = page.locator(".cards h3").all_text_contents()
    page.get_by_role("link", name="Next page").click()
    expect(page.locator(".cards h3")).not_to_have_text(first_page)
    for text, titles in (("%", []), ("ALERT <script", [HOSTILE])):
        page.get_by_label("Search").fill(text)
        press(page, "Search")
        expect(page.locator(".cards h3")).to_have_text(titles)
    page.get_by_role("link", name=HOSTILE).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(HOSTILE)
    expect(page.locator("section", has_text="Similar items").locator("li")).to_have_count(6)
    expect(page.locator("main script, main img")).to_have_count(0)


def test_an_experiment_is_started_watched_and_stopped(page, shop):
    page.goto("/console/experiments")
    page.get_by_label("Name").fill("first-try")
    press(page, "Start")
    expect(page.locator("#results")).to_contain_text("running")
    variants = [
        shop.client.ok("GET", f"/recommend/u{number}")["experiment"]["variant"] for number in range(30)
    ]
    shop.client.track(f"u{variants.index('B')}", "i1", "buy", value=10 * variants.count("B"))
    press(page, "Stop")
    expect(page.locator("#results")).to_contain_text("stopped")
    wait_until(lambda: "still being counted" not in page.reload().text())
    users = page.locator("#results tr", has_text="Users").locator("td")
    expect(users).to_have_text([str(variants.count("A")), str(variants.count("B")), "", ""])
    expect(page.locator("#results tr", has_text="Revenue per user")).to_contain_text("+10.00")

    page.get_by_label("Name").fill("first-try")
    press(page, "Start")
    expect(page.get_by_role("alert")).to_contain_text("Choose another name")


def test_the_demos_link_opens_a_playground_that_reacts_and_stores_nothing(anonymous, shop):
    page, database = anonymous, shop.installation.database

    def recorded():
        with database.read() as connection:
            return head_position(connection), shop.client.ok("GET", "/reports/attribution")["rows"]

    before, link = recorded(), entry_link(shop.url, database, KEY)
    assert KEY not in link
    assert page.goto(entry_link(shop.url, database, "another key")).status == 401
    page.goto(link)
    shelf = page.locator('[data-shelf="Recommended for you"]')
    item_id = shelf.locator("li").last.get_attribute("data-item")
    card = shelf.locator(f'[data-item="{item_id}"]')
    press(card, "View")
    expect(card.locator(".reason")).to_have_text("Viewed")
    press(card, "Cart")
    expect(card.locator(".reason")).to_have_text("In the cart")
    expect(page.get_by_text("Goes with your basket")).to_be_visible()
    press(card, "Buy")
    expect(card).to_have_count(0)
    assert edges(page) == ["start to view: 1.00", "view to cart: 1.00", "cart to buy: 1.00"]

    page.get_by_label("Search").fill("alert")
    press(page, "Search")
    press(page.locator('[data-shelf="found"]'), "View")
    expect(page.locator("#trip .event")).to_have_text(["view", "buy", "cart", "view"])
    expect(page.locator("#trip a").nth(1)).to_have_text(HOSTILE)
    assert recorded() == before


def test_no_page_is_wider_than_a_phone(page):
    expect(page).to_have_title(re.compile("Overview"))
    page.set_viewport_size({"width": 360, "height": 740})
    item = urlencode({"id": HOSTILE_ID})
    for path in (
        "",
        "/models",
        "/shopper?id=u1",
        "/catalogue",
        f"/catalogue/item?{item}",
        "/experiments",
        "/playground",
    ):
        assert page.goto(f"/console{path}").ok
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path


def test_every_page_reads_from_either_database(install):
    with install().serve() as server, server.connect(None) as client:
        server.client.ok("PUT", "/items/hat", {"title": "Wool hat"})
        server.client.ok("POST", "/experiments", {"name": "first", "a": {}, "b": {}})
        cited = server.client.ok("GET", "/recommend/ada")["recommendation_id"]
        server.client.track("ada", "hat", "buy", value=12.5, recommendation_id=cited)
        client.post("/console/login", data={"key": KEY})
        for path, text in {
            "/": "12.50",
            "/models": "No model yet",
            "/shopper": ">ada<",
            "/shopper?id=ada": "Wool hat",
            "/catalogue?q=WOOL": "Wool hat",
            "/catalogue/item?id=hat": "Wool hat",
            "/experiments": "12.50",
            "/playground?e=0:hat": "Viewed",
        }.items():
            wait_until(lambda path=path, text=text: text in client.get(f"/console{path}").text, what=path)
        for path in ("/shopper?id=%00", "/catalogue?q=%00", "/playground?e=0:%00", "?days=0"):
            assert client.get(f"/console{path}").status_code == 422

"""The console in a real browser, over what real clients have written and read."""

import os
import re
from types import SimpleNamespace
from urllib.parse import quote

import confluent_kafka as rdkafka
import pytest
from playwright.sync_api import expect

from harness.browser import CHROMIUM, NARROW, Console, chromium
from harness.clients import KAFKA_PYTHON, LIBRDKAFKA
from harness.drivers import Consumer
from harness.links import caught_up_mirror, fanout
from harness.records import Record
from harness.topics import Topic, admin, connection
from harness.waiting import PATIENCE

# On one worker, so that the browser starts once.
pytestmark = [pytest.mark.ours_only, pytest.mark.xdist_group("console")]

MARKUP = "<img src=//127.0.0.1:1/x onerror=alert(1)><b>&amp;'\"</b>"
GROUP, CLIENT_ID = f"../group?#{MARKUP}", f"client {MARKUP}"
LONG_NUMBER = str(2**53 + 1)
# It refuses a client id that begins with no letter.
ROUTER = {
    "name": "by-app",
    "key_type": "client_id",
    "key_filter": "^.{3}",
    "local_target_filter": "^[a-z].*",
}


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("chromium is not on PATH, so the console is NOT tested")
    with chromium() as browser:
        yield browser


@pytest.fixture
def console_of(run, browser):
    return lambda server, **options: run(Console(browser, server.admin, **options))


@pytest.fixture
def sites(run, new_sluicegate):
    """A branch that mirrors the prices of hq, and forwards its orders there."""
    hq = new_sluicegate().start()
    forward = {"name": "up", "target": hq.bootstrap, "filter": "orders.*", "retry_delay": "50ms"}
    rules = fanout(hq.bootstrap, {"filter": "prices.*"}) | {"forward": [forward]}
    branch = new_sluicegate({"site.name": "branch", "router": [ROUTER], **rules})
    branch.settings["listener"] = [{"bind": str(branch.address), "router": ROUTER["name"]}]
    branch.start()
    prices = Topic(hq, "prices.eu.gold").create()
    prices.write([Record(0, "gold", "1")])
    caught_up_mirror(prices, branch)
    Topic(branch, "orders.store").create()
    orders = Topic(branch, "orders.web", 2).create({"retention.ms": "-1"})
    orders.write([Record(1, f"key {MARKUP}", f"value {MARKUP}", {f"name {MARKUP}": MARKUP})])
    run(Consumer(LIBRDKAFKA, orders, CLIENT_ID, group=GROUP, protocol="consumer"))
    return SimpleNamespace(hq=hq, branch=branch, orders=orders)


def commit(server, group, topic, offset):
    consumer = rdkafka.Consumer(connection(server) | {"group.id": group})
    consumer.commit(offsets=[rdkafka.TopicPartition(topic, 0, offset)], asynchronous=False)
    consumer.close()


def assert_shown_as_text(console, *texts):
    console.shows(*texts)
    expect(console.main.locator("img, b")).to_have_count(0)


def test_every_page_shows_live_data_and_markup_as_text(run, sites, console_of):
    run(Consumer(KAFKA_PYTHON, sites.orders, "old-client", group="old"))
    console = console_of(sites.branch)
    page = console.page
    console.open()
    expect(page.locator(".edge")).to_have_text(
        [re.compile(r"link.*following.*B/s · lag 0"), re.compile(r"up.*live.*B/s · lag 0")]
    )
    assert_shown_as_text(console, "All is well", "Instance 1", GROUP)

    console.follow("Topics")
    expect(console.row("prices.eu.gold")).to_contain_text("mirroring")
    console.follow("web")
    page.get_by_role("button", name="0", exact=True).click()
    assert_shown_as_text(console, f"key {MARKUP}", f"value {MARKUP}", f"name {MARKUP}")
    console.follow("Partitions")
    expect(console.main.locator("tbody td:nth-child(6)")).to_have_text(["0", "1"])
    console.follow("Configs")
    expect(console.row("retention.ms")).to_contain_text("-1")
    console.follow("Groups")
    console.follow(GROUP)
    expect(page.locator("h1")).to_have_text(GROUP)
    expect(console.row(CLIENT_ID)).to_contain_text("by host")
    assert_shown_as_text(console, "consumer", "100%")

    console.follow("Groups")
    expect(console.row("classic")).to_contain_text("stable")
    assert_shown_as_text(console, GROUP)
    console.follow("old")
    expect(console.row("old-client")).to_contain_text("100%")

    console.follow("Readiness")
    console.shows("This instance is ready")
    page.get_by_role("searchbox").fill("prices.eu.gold")
    page.keyboard.press("Enter")
    console.shows("not ready", "topic prices.eu.gold is a read-only mirror")

    console.follow("Routes")
    for key, outcome in [("foo-1", "is served here"), (MARKUP, "is refused")]:
        page.get_by_role("searchbox").fill(key)
        page.keyboard.press("Enter")
        assert_shown_as_text(console, f"{key} {outcome}", "key_filter ^.{3}")

    console.follow("Overview")
    Topic(sites.hq, "orders.large").create({"max.message.bytes": "200"})
    Topic(sites.branch, "orders.large").create().write([Record(0, "k", "x" * 1000)])
    console.shows("Forward up is stopped", "orders.large-0 at offset 0")
    expect(page.locator(".targets .edge")).to_contain_text("lag 1")
    sites.hq.kill()
    console.shows("Fan-out primary is lost")


def test_the_first_page_says_what_is_wrong_with_a_site(new_sluicegate, console_of):
    site = new_sluicegate({"site.failure_timeout": "60s"}, size=3).start()
    Topic(site, "lonely").create(on=[3])
    Topic(site, "shared").create(on=[2, 3, 1]).write([Record(0, "k", "from another instance")])
    console = console_of(site.members[1])
    console.open("/topics/shared")
    console.shows("from another instance")
    console.open()
    console.shows("All is well")

    site.members[3].stop()
    console.shows("Instance 3 is stopped", "1 partition without an owner", "under-replicated")
    console.follow("1 partition without an owner")
    expect(console.row("lonely")).to_contain_text("1 ownerless")
    console.follow("lonely")
    console.shows("cannot read lonely-0: it has no owner")


def test_records_are_paged_and_shown_as_text_json_and_hex(new_sluicegate, console_of):
    server = new_sluicegate().start()
    topic = Topic(server, "t").create({"retention.ms": "-1"})
    topic.write([Record(0, "old", f"v{n}") for n in range(116)], timestamp_ms=1000)
    values = [f'{{"id":{LONG_NUMBER},"a":[]}}', b"\xff\x00A", None, "x" * 20_000 + "its end"]
    topic.write([Record(0, "new", value) for value in values], timestamp_ms=120_000)
    console = console_of(server)
    page, offsets = console.page, console.main.locator(".offset button")

    def expect_offsets(*bounds):
        expect(offsets).to_have_text([str(offset) for offset in range(*bounds)])

    console.open("/topics/t")
    expect_offsets(119, 69, -1)
    page.get_by_role("button", name="Older").click()
    expect_offsets(69, 19, -1)
    page.get_by_label("Start at").select_option("Oldest")
    expect_offsets(50)
    page.get_by_role("button", name="Newer").click()
    expect_offsets(50, 100)
    page.get_by_label("Start at").select_option("An offset")
    page.get_by_label("Offset", exact=True).fill("110")
    page.keyboard.press("Enter")
    expect_offsets(110, 120)
    page.get_by_label("Start at").select_option("A time")
    page.get_by_label("Time", exact=True).fill("1970-01-01T00:01")
    page.get_by_role("button", name="Show").click()
    expect_offsets(116, 120)

    for offset in offsets.all():
        offset.click()
    shown = console.main.locator(".record > div:last-of-type pre")
    assert shown.nth(0).text_content() == f'{{\n  "id": {LONG_NUMBER},\n  "a": []\n}}'
    expect(shown.nth(1)).to_have_text("000000 ff 00 41 ..A")
    expect(shown.nth(2)).to_have_text("null")
    console.shows("1970-01-01 00:02:00.000", "the start of 20,007 bytes")
    page.get_by_role("button", name="Load up to 1 MiB").click()
    console.shows("its end")
    page.get_by_label("Show as").select_option("Text")
    expect(shown.nth(0)).to_have_text(values[0])
    page.get_by_label("Show as").select_option("Hex")
    expect(shown.nth(0)).to_contain_text("7b 22 69 64")

    page.get_by_label("Show as").select_option("Auto")
    page.get_by_label("Start at").select_option("Newest")
    expect_offsets(119, 69, -1)
    topic.write([Record(0, "k", "arrives by itself")])
    console.shows("arrives by itself")


def test_lag_is_drawn_over_time_and_a_long_offset_is_exact(new_sluicegate, console_of):
    server = new_sluicegate().start()
    topic = Topic(server, "t").create()
    topic.write([Record(0, "k", "v")] * 5)
    commit(server, "..", "t", 1)
    console = console_of(server)
    console.open("/groups")
    console.follow("..")
    chart = console.main.get_by_role("img")
    expect(chart).to_have_accessible_name("Lag went from 4 to 4")
    commit(server, "..", "t", int(LONG_NUMBER))
    expect(chart).to_have_accessible_name("Lag went from 4 to 0")
    console.shows(LONG_NUMBER)

    server.stop()
    expect(console.page.get_by_role("alert")).to_contain_text("this instance does not answer")


def test_the_token_is_asked_for_and_stays_out_of_addresses(new_sluicegate, console_of):
    tokens = {"admin.token": "XYZZY-all", "admin.read_token": "XYZZY-read"}
    server = new_sluicegate(tokens | {"site.name": "guarded"}).start()
    Topic(server, "t").create().write([Record(0, "k", "confidential")])
    console = console_of(server)
    page = console.page
    console.open("/topics/t")
    for token, outcome in [("XYZZY-wrong", "The token is wrong"), ("XYZZY-all", "confidential")]:
        expect(page.get_by_label("Token")).to_be_focused()
        expect(page.locator("body")).not_to_contain_text("guarded")
        page.keyboard.type(token + "\n")
        console.shows(outcome)
    page.reload()
    console.shows("confidential")
    assert not [url for url in [*console.requested, page.url] if "XYZZY" in url]

    page.get_by_role("button", name="Forget token").click()
    page.reload()
    console.shows("This site needs its token")
    page.keyboard.type("XYZZY-read\n")
    console.shows("he read token shows no records")


def test_a_large_tree_is_walked_by_keyboard_and_drawn_in_part(new_sluicegate, console_of):
    server = new_sluicegate().start()
    names = [f"{site}.m{number:03}" for site in ["east", "west"] for number in range(150)]
    with admin(server) as client:
        for created in client.create_topics([rdkafka.admin.NewTopic(n, 1) for n in names]).values():
            created.result(PATIENCE)
    Topic(server, "west.m149").write([Record(0, "k", "found")])
    console = console_of(server)
    page, topics = console.page, console.main.get_by_role("link")
    console.open()
    console.shows("All is well")
    for text in ["Topics", "east."]:
        console.tab_to(text)
        page.keyboard.press("Enter")
    # The offsets topic is the other one.
    expect(topics).to_have_count(100 + 1)
    Topic(server, "zone").create()
    console.shows("zone")
    expect(page.get_by_role("button", name="east.")).to_be_focused()
    page.get_by_role("button", name="Show more (50 left)").press("Space")
    expect(topics).to_have_count(150 + 2)

    page.keyboard.type("/t.m149")
    expect(topics).to_have_text(["east.m149", "west.m149"])
    console.tab_to("west.m149")
    page.keyboard.press("Enter")
    console.shows("found")
    page.get_by_label("Show as").focus()
    console.tab_to("0")
    page.keyboard.press("Space")
    expect(console.main.locator(".record")).to_contain_text("Partition 0 · offset 0")


def test_every_page_fits_a_narrow_dark_screen(sites, console_of):
    console = console_of(sites.branch, width=NARROW, scheme="dark")
    for address, text in [
        ("/", GROUP),
        ("/topics", "mirroring"),
        ("/topics/orders.web", MARKUP),
        ("/topics/prices.eu.gold?tab=partitions", "read-only mirror"),
        ("/groups", GROUP),
        (f"/group?id={quote(GROUP)}", CLIENT_ID),
        ("/readiness", "this one"),
        (f"/routes?key={'7' * 200}", "is refused"),
    ]:
        console.open(address)
        console.shows(text)
        assert console.overflow() == 0, address

    body = console.page.locator("body")
    expect(body).to_have_css("background-color", "rgb(13, 19, 25)")
    console.page.get_by_role("button", name="Theme").click()
    console.page.reload()
    expect(body).to_have_css("background-color", "rgb(244, 246, 248)")

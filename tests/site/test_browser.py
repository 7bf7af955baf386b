"""The pages in headless Chromium, opened from disk."""

import os
import shutil
from pathlib import Path
from urllib.parse import urldefrag, urlsplit
from urllib.request import url2pathname

import pytest
import yaml
from playwright.sync_api import sync_playwright

from benchmarks.synthetic import write_result
from tests.conftest import ROOT
from tests.toys import harness, submission, write, write_csv

MARKUP = "<img src=x onerror=console.error(1)><script>console.error(2)</script>"


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, ["google-chrome", "chromium"])), None)
    if not program:
        pytest.skip("needs chromium on PATH, or in CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A page of a phone's width. The test fails if it logs an error or asks for anything but a file."""
    faults = []
    with browser.new_context(viewport={"width": 390, "height": 800}, offline=True) as context:
        page = context.new_page()
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
        yield page
    assert faults == []


@pytest.fixture
def index():
    for name, skill, tasks in [("beta", 2.0, "xy"), ("alpha", 0.0, "xy"), ("gamma", 1.0, "xy"), ("delta", 3.0, "x")]:
        for task in tasks:
            write_result(Path("runs"), name, task, skill)
    harness("leaderboard", "--results", "runs", "--out", "site")
    return Path("site/index.html").absolute().as_uri()


def shown(page):
    return page.locator("tbody th:visible").all_inner_texts()


def crawl(page, start):
    """Open every page that links lead to, and return their addresses."""
    waiting, seen = [start], {start}
    while waiting:
        page.goto(waiting.pop())
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, page.url
        assert page.locator("main img, main script").count() == 0
        for link in page.eval_on_selector_all("a", "links => links.map(link => link.href)"):
            address, fragment = urldefrag(link)
            if address.startswith("file:"):
                assert Path(url2pathname(urlsplit(address).path)).is_file(), link
                assert not fragment or page.locator(f'[id="{fragment}"]').count() == 1
                if address.endswith(".html") and address not in seen:
                    seen.add(address)
                    waiting.append(address)
    return seen


def test_sorting_by_keyboard_keeps_blanks_and_baselines_last(page, index):
    page.goto(index)
    page.get_by_role("button", name="Sort by y").focus()
    page.keyboard.press("Enter")
    assert shown(page) == ["beta", "gamma", "alpha", "delta"]
    page.keyboard.press("Space")
    assert shown(page) == ["alpha", "gamma", "beta", "delta"]
    page.get_by_role("button", name="Sort by Submission").click()
    assert shown(page) == ["alpha", "beta", "delta", "gamma"]
    assert page.locator("tfoot th").all_inner_texts() == ["Chance", "Shallow"]


def test_filtering(page, index):
    page.goto(index)
    page.get_by_label("Filter rows").fill("GAM")
    assert shown(page) == ["gamma"]
    page.get_by_label("Filter rows").fill("nothing like it")
    assert shown(page) == [] and "No row matches" in page.get_by_role("status").inner_text()


def test_the_page_is_complete_without_scripts_and_has_a_dark_form(browser, index):
    with browser.new_context(java_script_enabled=False, color_scheme="dark") as context:
        page = context.new_page()
        page.goto(index)
        assert shown(page) == ["beta", "gamma", "alpha", "delta"] and page.locator("button, input").count() == 0
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(17, 21, 26)"


def test_every_link_of_the_published_site(page):
    site = ROOT / "leaderboard"
    assert len(crawl(page, (site / "index.html").as_uri())) == len(list(site.rglob("*.html")))


def test_on_a_laptop_no_published_table_hides_a_row_and_no_confusion_matrix_a_column(page):
    page.set_viewport_size({"width": 1280, "height": 700})
    for file in [ROOT / "leaderboard/index.html", *ROOT.glob("leaderboard/_pages/task.*.html")]:
        page.goto(file.as_uri())
        for selector, size in [(".scroll", "Height"), (".tiles .scroll", "Width")]:
            hidden = page.eval_on_selector_all(selector, f"all => all.map(box => box.scroll{size} - box.client{size})")
            assert not any(hidden), file


def test_users_text_stays_text_and_items_filter_to_errors(page, tiny):
    rows = [[f"{MARKUP} {n}", "Long" * 40, n % 2, "<img src=y>"] for n in range(6)]
    write_csv("a.csv", [["premise", "hypothesis", "label", "part"], *rows])
    words = dict.fromkeys(["title", "description"], MARKUP + "long" * 30)
    fields = {role: role for role in ("premise", "hypothesis", "label")}
    task = {
        "kind": "verification",
        "data": {"test": "a.csv"},
        "fields": fields,
        "slices": {MARKUP: "part"},
        "citation": MARKUP,
    }
    write("Mijn taak (é).yaml", yaml.safe_dump(task | words))
    harness("run", "--submission", submission(tiny, tasks=["Mijn taak (é).yaml"], **words))
    (items,) = (address for address in crawl(page, Path("runs/index.html").absolute().as_uri()) if "/items." in address)
    page.goto(items)
    assert len(shown(page)) == 6 and MARKUP in page.locator("td.text").first.inner_text()
    page.get_by_label("errors").check()
    assert 0 < len(shown(page)) == page.locator(".wrong").count() < 6

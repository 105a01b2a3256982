"""The page in headless Chromium. Every test also fails on a console error, a dialog or a network request."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import pipeline


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs `chromium` on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_page(browser):
    page, mishaps = browser.new_page(), []
    page.on("console", lambda message: mishaps.append(message.text))
    page.on("pageerror", lambda error: mishaps.append(str(error)))
    page.on("dialog", lambda dialog: (mishaps.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url.endswith("/report.html") or mishaps.append(request.url))

    def opened(folder, width=1100):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto((folder / "report.html").as_uri())
        page.wait_for_selector("#legend li")
        return page

    yield opened
    page.close()
    assert mishaps == []


def legend(page):
    labels, values = (page.locator(f"#legend {tag}").all_text_contents() for tag in ("span", "b"))
    return dict(zip(labels, values, strict=True))


def pick(page, typed, name):
    page.fill("#region", typed)
    page.keyboard.press("Enter")
    expect(page.locator("#fan-region")).to_have_text(name)


def test_picker_finds_a_region_and_the_chart_shows_its_values(open_page, replayed):
    page = open_page(replayed)
    pick(page, "FRANCE ile", "Île-de-France")
    page.click("#earlier")
    expect(page.locator("#fan-round")).to_have_text("forecast on 9 December 2024")
    assert legend(page) == {
        "climb <b>": "1,101",
        "50% interval": "1,076 to 1,126",
        "95% interval": "1,054 to 1,148",
        "Came true": "1,110",
        "baseline": "1,085",
        "<i>sharp</i> (best rival)": "1,111",
        "History": "",
        "As known then": "",
    }
    page.locator("#fan > svg rect[fill*=green]").last.hover(force=True)
    assert (legend(page)["History"], legend(page)["As known then"]) == ("1,090", "1,085")


def test_picker_by_mouse_arrows_and_id(open_page, replayed, names):
    page = open_page(replayed)
    page.click("#region")
    page.get_by_role("option", name="=1+1").click()
    expect(page.locator("#fan-region")).to_have_text("=1+1")
    for key in ("ArrowDown", "ArrowUp", "Enter"):  # opens the list, and wraps round to the smallest region
        page.keyboard.press(key)
    expect(page.locator("#fan-region")).to_have_text(names["01"])
    pick(page, "02", names["02"])
    pick(page, "nowhere", names["02"])
    expect(page.locator("#matches")).to_have_text("No region matches.")


def test_worst_regions_lead_to_their_charts_and_names_stay_text(open_page, replayed, names):
    page = open_page(replayed)
    for name in names.values():
        page.locator(".worst").get_by_text(name, exact=True).click()
        expect(page.locator("#fan-region")).to_have_text(name)
        expect(page.locator("#fan")).to_be_in_viewport()
    assert page.locator("script").count() == 2
    assert page.evaluate("[...document.images].map((image) => image.naturalWidth > 0)") == [True] * 4
    expect(page.locator("tr.ours")).to_contain_text("climb <b>")


def test_a_phone_needs_no_sideways_scrolling(open_page, replayed):
    page = open_page(replayed, width=340)
    page.evaluate("document.querySelectorAll('details').forEach((details) => (details.open = true))")
    assert page.evaluate("document.documentElement.scrollWidth") == 340


@pytest.fixture
def doubling(tmp_path):
    """More regions than one chunk holds, with cases of very different sizes, and a proportion."""
    weeks = pd.DataFrame({"date": pd.date_range("2024-01-06", periods=8, freq="7D"), "doubling": 2 ** np.arange(8)})
    table = pd.DataFrame({"size": range(1, 41)}).merge(weeks, how="cross")
    table = table.assign(region="r" + table["size"].astype(str), cases=table["size"] ** 5 * table["doubling"])
    table = table.assign(share=table["size"] * 0.00123)[["region", "date", "cases", "share"]]
    edits = pd.DataFrame({"region": ["r2"], "action": ["scale"], "value": [0.5], "target": ["cases"]})
    pipeline.forecast(table, 2, model="baseline", kind="new", overrides=edits, run=tmp_path)
    return pipeline.write_report(tmp_path).parent


def test_edits_large_counts_and_proportions_reach_the_chart(open_page, doubling):
    page = open_page(doubling)
    assert (legend(page)["Before editing"], legend(page)["baseline"]) == ("4,096", "2,048")
    pick(page, "r40", "r40")
    assert legend(page)["baseline"] == f"{40**5 * 128:,}"
    assert "Before editing" not in legend(page)
    page.select_option("#target", "share")
    expect(page.locator("#legend b").first).to_have_text("0.0492")


def test_log_scale_straightens_a_doubling(open_page, doubling):
    def rises():
        points = page.locator("#fan > svg polyline[stroke*=ink]").get_attribute("points")
        return -np.diff(np.array(points.split(","), float)[1::2])

    page = open_page(doubling)
    pick(page, "r9", "r9")
    assert rises()[1:] / rises()[:-1] == pytest.approx(2)
    page.check("[value=log]")
    expect(page.locator("#fan > svg")).to_contain_text("log scale")
    assert rises()[1:] / rises()[:-1] == pytest.approx(1, abs=0.001)

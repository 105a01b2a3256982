"""The page in headless Chromium. Every test also fails on a console error, a dialog or a network request."""

import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import pipeline
from pipeline.storage.runs import save_run


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs `chromium` on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def tab(browser):
    """One tab serves every test, as opening another takes longer than most of them."""
    page, mishaps = browser.new_page(has_touch=True), []
    page.set_default_timeout(15_000)
    page.on("console", lambda message: mishaps.append(message.text))
    page.on("pageerror", lambda error: mishaps.append(str(error)))
    page.on("dialog", lambda dialog: (mishaps.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: "/report.html" in request.url or mishaps.append(request.url))
    return page, mishaps


@pytest.fixture
def open_page(tab):
    page, mishaps = tab
    mishaps.clear()

    def opened(folder, width=1100, link=""):
        page.goto("about:blank")
        page.set_viewport_size({"width": width, "height": 800 if width > 400 else 568})
        page.goto((folder / "report.html").as_uri() + link)
        page.wait_for_selector("#legend li")
        return page

    yield opened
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
        "Median (climb <b>)": "1,101",
        "50% interval": "1,076 to 1,126",
        "95% interval": "1,054 to 1,148",
        "Came true": "1,110",
        "baseline": "1,085",
        "<i>sharp</i> (best rival)": "1,111",
        "History": "",
        "As known then": "",
    }
    page.locator("#fan > svg rect[fill='#009e73']").last.hover(force=True)
    assert (legend(page)["History"], legend(page)["As known then"]) == ("1,090", "1,085")


def test_picker_by_mouse_arrows_and_id(open_page, replayed, names):
    page = open_page(replayed)
    page.click("#region")
    page.get_by_role("option", name="=1+1").click()
    expect(page.locator("#fan-region")).to_have_text("=1+1")
    for key in ("ArrowDown", "ArrowUp", "Enter"):  # opens the list, and wraps round to the smallest region
        page.press("#region", key)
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


@pytest.fixture(scope="module")
def doubling(tmp_path_factory):
    """More regions than the grid shows at first, with cases of very different sizes, a proportion, and an edit.

    Cases double each week, but those of r7 have stopped coming.
    """
    weeks = pd.DataFrame({"date": pd.date_range("2024-01-06", periods=8, freq="7D"), "doubling": 2 ** np.arange(8)})
    table = pd.DataFrame({"size": range(1, 71)}).merge(weeks, how="cross")
    table = table.assign(region="r" + table["size"].astype(str), cases=table["size"] ** 5 * table["doubling"])
    table = table.assign(share=table["size"] * 0.00123)[["region", "date", "cases", "share"]]
    table["cases"] = table["cases"].mask((table["region"] == "r7") & (table["date"] == table["date"].max()))
    edits = {
        "region": ["r2", "r30"],
        "action": "scale",
        "value": [0.5, 3],
        "target": "cases",
        "note": ["<u>Why</u>", ""],
    }
    folder = tmp_path_factory.mktemp("doubling")
    options = {"kind": "new", "value_column": ["cases", "share"], "overrides": pd.DataFrame(edits)}
    pipeline.forecast(table, 2, model="baseline", run=folder, jobs=1, **options)
    return pipeline.write_report(folder).parent


@pytest.fixture
def by_age(grouped, tmp_path):
    save_run(tmp_path, grouped)
    return pipeline.write_report(tmp_path).parent


@pytest.fixture(scope="module")
def submissions(climb, tmp_path_factory):
    """Reports of two entries to a hub with two targets: `past` has its outcome and a rival, and `live` has neither.

    Texas lacks one week's visits, which the past entry's review names.
    """
    hub, weeks = tmp_path_factory.mktemp("hub"), pd.date_range("2024-10-05", periods=13, freq="7D")
    days, levels = weeks.strftime("%Y-%m-%d").tolist(), [0.025, 0.25, 0.5, 0.75, 0.975]
    places, targets = {"48": 1000, "US": 9000}, {"wk inc beds": 1, "wk inc visits": 10}
    quantiles = {"output_type_id": {"required": levels}, "is_required": True, "value": {"type": "double", "minimum": 0}}
    ids = {"reference_date": days, "horizon": [0], "location": list(places), "target_end_date": days}
    tasks = [
        {
            "task_ids": {
                name: {"required": None, "optional": some} for name, some in (ids | {"target": [target]}).items()
            },
            "output_type": {"quantile": quantiles},
            "target_metadata": [
                {"target_id": target, "target_keys": {"target": target}, "target_units": "count", "time_unit": "week"}
            ],
        }
        for target in targets
    ]
    due = {"relative_to": "reference_date", "start": -6, "end": -3}
    rounds = [
        {"round_id_from_variable": True, "round_id": "reference_date", "model_tasks": tasks, "submissions_due": due}
    ]
    seen = pd.DataFrame(
        [
            (days[week], place, target, times * (size + 10 * week))
            for place, size in places.items()
            for target, times in targets.items()
            for week in range(12)
        ],
        columns=["target_end_date", "location", "target", "observation"],
    )
    outcome = seen[seen["target_end_date"] == days[11]].merge(pd.DataFrame({"output_type_id": levels}), how="cross")
    outcome = outcome.assign(reference_date=days[11], horizon=0, output_type="quantile")
    files = {
        "hub-config/tasks.json": json.dumps({"schema_version": "hubverse/v6.0.0/tasks-schema.json", "rounds": rounds}),
        "auxiliary-data/locations.csv": "abbreviation,location,location_name\nUS,US,US\nTX,48,Texas\n",
        "target-data/time-series.csv": seen[seen["observation"] != 11_000].to_csv(index=False),
    }
    for team, miss in {"Hub-baseline": 500, "Uni-sharp": 1}.items():
        entry = outcome.assign(value=outcome["observation"] + miss).drop(columns="observation")
        files[f"model-output/{team}/{days[11]}-{team}.csv"] = entry.to_csv(index=False)
    for name, text in files.items():
        (hub / name).parent.mkdir(parents=True, exist_ok=True)
        (hub / name).write_text(text)
    folders = {"past": tmp_path_factory.mktemp("past"), "live": tmp_path_factory.mktemp("live")}
    for folder, day in zip(folders.values(), days[11:], strict=True):
        pipeline.submit(hub, round=day, model=climb, run=folder, jobs=1)
        pipeline.write_report(folder)
    return folders


def tiles(page):
    return page.locator("#grid a b")


def test_the_grid_puts_the_review_first_sorts_and_holds_every_region(open_page, doubling):
    page = open_page(doubling)
    assert tiles(page).all_text_contents()[:5] == ["r7", "r2", "r30", "r70", "r69"]
    page.click("nav >> text=All regions")
    expect(page.locator("#grid a").nth(1)).to_have_text("r24,096 → 2,048edited")
    expect(page.locator("#grid a").first.locator("polyline")).to_have_count(2)
    for order, first in {"name": "r1", "rise": "r30", "fall": "r2", "size": "r70"}.items():
        page.select_option("#order", order)
        expect(tiles(page).first).to_have_text(first)
    page.click("#more")
    expect(tiles(page)).to_have_count(70)
    page.click("#region")
    expect(page.locator("#matches [role=option]")).to_have_count(70)


def test_next_and_previous_follow_the_grid(open_page, doubling):
    page = open_page(doubling)
    for button, name in (("next", "r30"), ("previous", "r2"), ("previous", "r7"), ("previous", "r1")):
        page.click(f"#{button}")
        expect(page.locator("#fan-region")).to_have_text(name)
    expect(page.locator("#place")).to_have_text("70 of 70")


def shown(page):
    caption = page.locator("#fan figcaption p").inner_text()
    return caption, page.input_value("#target"), page.is_checked("[value=log]"), legend(page)


def test_a_link_in_a_new_tab_and_a_reload_bring_the_same_chart(open_page, replayed, doubling):
    for folder, control, key in ((replayed, "#round", "ArrowLeft"), (doubling, "#target", "ArrowDown")):
        page = open_page(folder)
        setting = page.input_value(control)
        page.press(control, key)
        page.check("[value=log]")
        expect(page.locator("#fan > svg")).to_contain_text("log scale")
        link, name = page.locator("#grid a").nth(2).get_attribute("href"), tiles(page).nth(2).text_content()
        page.locator("#grid a").nth(2).click()
        expect(page.locator("#fan-region")).to_have_text(name)
        chosen = shown(page)
        assert page.input_value(control) != setting
        page.click("nav >> text=Review")
        page.reload()
        page.wait_for_selector("#legend li")
        assert shown(page) == chosen
        assert shown(open_page(folder, link=link)) == chosen
        expect(page.locator("#fan > svg")).to_be_in_viewport(ratio=1)


def test_a_link_that_names_nothing_in_the_run_opens_the_first_chart(open_page, replayed, names):
    page = open_page(replayed, link="#region=gone&target=%&round=x&order=up&group=old&scale=<b>")
    expect(page.locator("#fan-region")).to_have_text(names["04"])


def test_a_saved_image_has_its_title_and_legend(open_page, by_age):
    page = open_page(by_age, width=320)
    page.evaluate("""() => {
        const { drawImage } = CanvasRenderingContext2D.prototype;
        CanvasRenderingContext2D.prototype.drawImage = function (image, ...place) {
            window.drawn = decodeURIComponent(image.src);
            drawImage.call(this, image, ...place);
        };
    }""")
    with page.expect_download() as download:
        page.click("#save")
    words = ("Texas, 65+: cases", "Forecast of 5 January 2025", "Median (ensemble)", "95% interval", "Threshold")
    assert [word for word in words if f">{word}" not in page.evaluate("drawn")] == []
    assert download.value.suggested_filename.endswith("cases.png")
    pixels = np.array(Image.open(download.value.path()).convert("RGB"))
    assert pixels.shape == (1080, 1920, 3)
    assert (pixels[:100] == [0x1C, 0x25, 0x30]).all(axis=2).any(), "the title's ink"
    assert (pixels[-130:] == [0x00, 0x72, 0xB2]).all(axis=2).any(), "the median's key"


def test_arrow_keys_choose_the_date(open_page, by_age):
    page = open_page(by_age)
    page.focus("#next")
    page.keyboard.press("Tab")
    steps = {"ArrowLeft": "11 January 2025", "Home": "5 October 2024", "ArrowRight": "12 October 2024"}
    for key, date in (steps | {"End": "18 January 2025"}).items():
        page.keyboard.press(key)
        expect(page.locator("#fan-date")).to_have_text(date)
    assert "Median (ensemble): 220" in page.get_attribute("#fan > svg", "aria-valuetext")


def test_on_a_phone_the_chosen_date_outlasts_a_swipe_and_a_change_of_scale(open_page, by_age):
    page = open_page(by_age, width=320, link="#region=048+|+65%2B")
    box, touch = page.locator("#fan > svg").bounding_box(), page.context.new_cdp_session(page)
    x, y = box["x"] + box["width"], box["y"] + box["height"] / 2
    page.touchscreen.tap(x - 30, y)
    expect(page.locator("#fan-date")).to_have_text("11 January 2025")
    chosen, scrolled = legend(page), page.evaluate("scrollY")
    for kind, rise in (("Start", 0), *(("Move", rise) for rise in range(5, 120, 15))):
        finger = {"x": x - 180 + rise / 8, "y": y - rise}
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": [finger]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert page.evaluate("scrollY") > scrolled
    assert legend(page) == chosen
    page.check("[value=log]")
    expect(page.locator("#fan > svg")).to_contain_text("log scale")
    assert legend(page) == chosen
    assert chosen["Median (ensemble)"] == "210"


def test_members_disagree_leads_to_the_reason_and_the_members(open_page, by_age):
    page = open_page(by_age, link="#region=US+|+65%2B")
    page.click(".flagged a")
    expect(page.locator("#fan-notes")).to_contain_text("Members disagree.")
    assert (legend(page)["Member: trend"], legend(page)["Member: analogue"]) == ("300", "140")
    page.check("[value=hide]")
    expect(page.locator("#legend")).not_to_contain_text("Member")


def test_an_edit_leads_to_its_note_and_a_bold_line_for_before(open_page, doubling):
    page = open_page(doubling, link="#region=r9&target=share")
    page.locator(".edits a").first.click()
    expect(page.locator("#fan-notes")).to_contain_text("Scaled by 0.5 (<u>Why</u>).")
    assert (legend(page)["Median before editing"], legend(page)["Median (baseline)"]) == ("4,096", "2,048")
    before, median = (page.locator(f"#fan > svg polyline[stroke='{hue}']") for hue in ("#a3196b", "#0072b2"))
    assert before.get_attribute("stroke-width") == median.get_attribute("stroke-width")
    expect(before).to_be_in_viewport()


def test_large_counts_and_proportions_reach_the_chart(open_page, doubling):
    page = open_page(doubling)
    pick(page, "r40", "r40")
    assert legend(page)["Median (baseline)"] == f"{40**5 * 128:,}"
    assert "Median before editing" not in legend(page)
    page.select_option("#target", "share")
    expect(page.locator("#legend b").first).to_have_text("0.0492")


def test_a_threshold_a_nowcast_and_groups_reach_the_chart(open_page, by_age):
    page = open_page(by_age)
    expect(page.locator("#fan-notes")).to_contain_text("The chance of passing 230 by 18 January 2025 is 45%.")
    assert [legend(page)[name] for name in ("Threshold", "Chance above it on this date")] == ["230", "40%"]
    for _ in range(2):
        page.press("#fan > svg", "ArrowLeft")
    values = [legend(page)[name] for name in ("History", "Nowcast", "Nowcast's 95% interval")]
    assert values == ["100", "200", "153 to 248"]
    page.select_option("#group", "0-64")
    expect(page.locator("#fan-region")).to_have_text("Texas, 0-64")
    expect(tiles(page)).to_have_text(["US, 0-64", "Texas, 0-64"])
    assert "Threshold" not in legend(page)


@pytest.mark.parametrize("width", [320, 1100])
def test_a_submissions_first_screen_names_the_review_and_the_best_rival(open_page, submissions, width):
    page = open_page(submissions["past"], width)
    for words in ("1 forecast needs a look", "The best rival is Uni-sharp."):
        expect(page.get_by_text(words).first).to_be_in_viewport(ratio=1)


def test_a_hub_has_a_verdict_and_charts_for_each_target(open_page, submissions):
    page = open_page(submissions["past"])
    expect(page.locator("#verdict .target")).to_have_text(["wk inc beds", "wk inc visits"])
    pick(page, "United States", "US")
    page.select_option("#target", "wk inc visits")
    expect(page.locator("#legend b").first).to_have_text("91,008")
    assert (legend(page)["Came true"], legend(page)["Uni-sharp (best rival)"]) == ("91,100", "91,101")


def test_a_submission_with_no_truth_yet(open_page, submissions):
    page = open_page(submissions["live"])
    expect(page.locator("h1")).to_contain_text("2 regions up to 28 December 2024, and has not been scored")
    expect(page.locator("#attention")).to_be_in_viewport()
    expect(page.locator("nav a")).to_have_text(["Forecasts", "All regions", "Review"])
    pick(page, "texas", "Texas")
    assert legend(page)["50% interval"] == "1,093 to 1,143"
    assert "Came true" not in legend(page)


def test_search_knows_other_names(open_page, submissions):
    page = open_page(submissions["live"])
    pick(page, "TX", "Texas")
    pick(page, "united states", "US")


@pytest.mark.parametrize("links", [".worst a", "#grid a"])
def test_back_returns_to_the_list_just_left(open_page, replayed, links):
    page = open_page(replayed, width=320)
    opening = page.text_content("#fan-region")
    for link in (page.locator(links).nth(1), page.locator(links).nth(2)):
        link.click()
        expect(page.locator("#fan-region")).not_to_have_text(opening)
        expect(link).not_to_be_in_viewport()
        page.go_back()
        expect(page.locator("#fan-region")).to_have_text(opening)
        expect(link).to_be_in_viewport()


def test_a_320_pixel_screen_needs_no_sideways_scrolling(open_page, replayed, doubling, by_age, submissions):
    for folder in (replayed, doubling, by_age, submissions["past"]):
        page = open_page(folder, width=320)
        page.evaluate("document.querySelectorAll('details').forEach((details) => (details.open = true))")
        page.click("#region")
        assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_log_scale_straightens_a_doubling(open_page, doubling):
    def rises():
        points = page.locator("#fan > svg polyline[stroke='#1c2530']").get_attribute("points")
        return -np.diff(np.array(points.split(","), float)[1::2])

    page = open_page(doubling)
    pick(page, "r9", "r9")
    assert rises()[1:] / rises()[:-1] == pytest.approx(2)
    page.check("[value=log]")
    expect(page.locator("#fan > svg")).to_contain_text("log scale")
    assert rises()[1:] / rises()[:-1] == pytest.approx(1, abs=0.001)


def test_months_are_charted_as_months(open_page, tmp_path):
    months = pd.DataFrame({"date": pd.date_range("2021-01-01", periods=37, freq="MS"), "new": range(100, 137)})
    pipeline.forecast(months, 2, model="baseline", run=tmp_path, jobs=1)
    page = open_page(pipeline.write_report(tmp_path).parent)
    expect(page.locator("#fan > svg")).to_contain_text("new, monthly")
    for date, line in (("29 February 2024", "Median (baseline)"), ("31 January 2024", "History")):
        page.press("#fan > svg", "ArrowLeft")
        expect(page.locator("#fan-date")).to_have_text(date)
        assert legend(page)[line] == "136"

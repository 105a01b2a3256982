"""The page in headless Chromium. Every test also fails on a console error, a dialog or a network request."""

import json
import os
import re
import shutil
import subprocess
from importlib.resources import files
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import pipeline
from pipeline.contests.hub.derived import CATEGORIES
from pipeline.forecasting.wording import amount, chance, day
from pipeline.models import Prediction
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


@pytest.fixture(scope="module")
def by_age(grouped_run, tmp_path_factory):
    save_run(folder := tmp_path_factory.mktemp("by_age"), grouped_run)
    return pipeline.write_report(folder).parent


BEDS, VISITS = "wk inc beds", "wk inc prop visits"
LONG_NAME = "Department_of_Epidemiology-sharp_ensemble"


def hub_tasks(days, places, levels):
    def task(target, units, output_type, ids, **task_ids):
        output = {"output_type_id": {"required": ids}, "is_required": True, "value": {"type": "double", "minimum": 0}}
        task_ids = {"reference_date": days, "location": places, "target": [target], **task_ids}
        about = {"target_id": target, "target_keys": {"target": target}, "target_units": units, "time_unit": "week"}
        return {
            "task_ids": {name: {"required": None, "optional": some} for name, some in task_ids.items()},
            "output_type": {output_type: output},
            "target_metadata": [about],
        }

    weekly, seasonal = {"horizon": [0], "target_end_date": days}, {"horizon": None, "target_end_date": None}
    tasks = [
        task(BEDS, "count", "quantile", levels, **weekly),
        task(VISITS, "proportion", "quantile", levels, **weekly),
        task("wk beds rate change", "rate", "pmf", CATEGORIES, **weekly),
        task("peak inc beds", "count", "quantile", levels, **seasonal),
        task("peak week inc beds", "date", "pmf", days, **seasonal),
    ]
    due = {"relative_to": "reference_date", "start": -6, "end": -3}
    rounds = [
        {"round_id_from_variable": True, "round_id": "reference_date", "model_tasks": tasks, "submissions_due": due}
    ]
    return json.dumps({"schema_version": "hubverse/v6.0.0/tasks-schema.json", "rounds": rounds})


@pytest.fixture(scope="module")
def submissions(climb, tmp_path_factory):
    """Reports of two entries to a hub: `past` has its outcome and rivals, and `live` has neither.

    Each target has another best rival. Ohio has no visits, and Texas lacks a week of them, which `past` reviews.
    """
    hub, weeks = tmp_path_factory.mktemp("hub"), pd.date_range("2024-10-05", periods=15, freq="7D")
    days, levels = weeks.strftime("%Y-%m-%d").tolist(), [0.025, 0.25, 0.5, 0.75, 0.975]
    places, units = {"39": 400, "48": 1000, "US": 9000}, {BEDS: 1, VISITS: 1e-5}
    seen = pd.DataFrame(
        [
            (days[week], place, target, round(unit * (size + 10 * week), 5))
            for place, size in places.items()
            for target, unit in units.items()
            for week in range(12)
            if target == BEDS or not (place == "39" or (place, week) == ("48", 10))
        ],
        columns=["target_end_date", "location", "target", "observation"],
    )
    outcome = seen[seen["target_end_date"] == days[11]].merge(pd.DataFrame({"output_type_id": levels}), how="cross")
    outcome = outcome.assign(reference_date=days[11], horizon=0, output_type="quantile")
    texts = {
        "hub-config/tasks.json": hub_tasks(days, list(places), levels),
        "auxiliary-data/locations.csv": "abbreviation,location,location_name,population\n"
        "US,US,US,90000000\nTX,48,Texas,1000000\nOH,39,Ohio,400000\n",
        "target-data/time-series.csv": seen.to_csv(index=False),
    }
    for team, misses in {"Hub-baseline": (500, 500), "Uni-sharp": (1, 300), LONG_NAME: (300, 100)}.items():
        miss = outcome["target"].map({BEDS: misses[0], VISITS: misses[1] * units[VISITS]})
        entry = outcome.assign(value=outcome["observation"] + miss).drop(columns="observation")
        texts[f"model-output/{team}/{days[11]}-{team}.csv"] = entry.to_csv(index=False)
    for name, text in texts.items():
        (hub / name).parent.mkdir(parents=True, exist_ok=True)
        (hub / name).write_text(text)
    folders = {"past": tmp_path_factory.mktemp("past"), "live": tmp_path_factory.mktemp("live")}
    for folder, date in zip(folders.values(), days[11:13], strict=True):
        pipeline.submit(hub, folder / "entry", date, model=climb, run=folder, jobs=1)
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


def test_a_link_that_names_nothing_in_the_run_says_so_and_opens_the_first_chart(open_page, replayed, names):
    page = open_page(replayed, link="#region=gone&target=%&round=x&order=up&group=old&scale=<b>")
    expect(page.locator("#fan-region")).to_have_text(names["04"])
    expect(page.locator("#fan-notes")).to_contain_text("This report has no region “gone”, so this is")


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
    for words in ("a look", "The best rival is Uni-sharp."):
        expect(page.get_by_text(words).first).to_be_in_viewport(ratio=1)


def test_a_hubs_second_target_has_its_own_rival_and_is_named_throughout(open_page, submissions):
    page = open_page(submissions["past"])
    expect(page.locator("#verdict .target")).to_have_text([BEDS, VISITS])
    expect(page.locator("#leaderboard h3")).to_have_text([BEDS, VISITS])
    expect(page.locator("#errors h3")).to_contain_text([BEDS, BEDS, VISITS, VISITS])
    expect(page.locator(".board th:nth-child(5)")).to_have_text(["WIS, natural scale", "WIS"])
    expect(page.locator("#leaderboard > .aside")).to_contain_text(["on WIS on the log scale,", "on WIS,"])
    pick(page, "ohio", "Ohio")
    assert legend(page)["Uni-sharp (best rival)"] == "511"
    page.select_option("#target", VISITS)
    expect(page.locator("#fan-notes")).to_contain_text(f"Ohio has no forecast of {VISITS}, so this is US.")
    expect(page.locator("#fan-target, #regions h3")).to_contain_text([VISITS, VISITS])
    assert (legend(page)["Came true"], legend(page)[f"{LONG_NAME} (best rival)"]) == ("0.0911", "0.0921")
    expect(page.locator("#panels figure")).to_have_count(0)
    pick(page, "Texas", "Texas")
    expect(page.locator("#fan-notes")).not_to_contain_text("Ohio")


def test_peaks_and_rate_changes_are_drawn_as_handed_in(open_page, submissions):
    page = open_page(submissions["live"], link="#region=48")
    rows = pd.read_csv(next(submissions["live"].glob("entry/model-output/*/*.csv")), dtype={"location": str})
    handed_in = rows[rows["location"] == "48"].set_index(["target", "output_type_id"])["value"]

    def bars(title):
        """By its tooltip, each bar's height."""
        found = page.locator("#panels figure", has_text=title).locator("rect")
        return dict(found.evaluate_all("(bars) => bars.map((bar) => [bar.textContent, bar.height.baseVal.value])"))

    for title, target, labels in (
        ("Rate change", "wk beds rate change", lambda ids: "28 December 2024, " + ids.str.replace("_", " ")),
        ("Peak week", "peak week inc beds", lambda ids: pd.to_datetime(ids).strftime("%-d %B %Y")),
    ):
        chances, heights = handed_in[target], pd.Series(bars(title))
        assert (chances > 0.05).sum() > 1
        assert [words.partition(":")[0] for words in heights.index] == list(labels(chances.index))
        assert list(heights / heights.sum()) == pytest.approx(list(chances), abs=0.002)
    size = handed_in["peak inc beds"]
    assert list(bars("Peak size")) == [
        f"95% interval: {size['0.025']:,.0f} to {size['0.975']:,.0f}.",
        f"50% interval: {size['0.25']:,.0f} to {size['0.75']:,.0f}.",
        f"Median: {size['0.5']:,.0f}.",
    ]


def test_a_leaderboard_keeps_its_names_whole_at_768_pixels(open_page, submissions):
    page = open_page(submissions["past"], width=768)
    lines = page.locator(".entry").evaluate_all("(names) => names.map((name) => name.getClientRects().length)")
    assert lines == [1] * 8
    assert page.evaluate("document.documentElement.scrollWidth") == 768


def test_a_heading_sorts_its_table(open_page, submissions):
    board = open_page(submissions["past"]).locator(".board").first
    names = ["Uni-sharp", "climb <b>", LONG_NAME, "Hub-baseline"]
    for heading, order in (("Entry", sorted(names, key=str.lower)), ("Relative", names), ("Relative", names[::-1])):
        board.get_by_role("button", name=heading).click()
        expect(board.locator(".entry")).to_have_text(order)
    expect(board.locator("[aria-sort=descending]")).to_have_text("Relative")


def test_a_submission_with_no_truth_yet(open_page, submissions):
    page = open_page(submissions["live"])
    expect(page.locator("h1")).to_contain_text("up to 28 December 2024, and has not been scored")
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


def test_the_focus_follows_a_tile_and_back_and_a_link_in_the_header(open_page, doubling):
    page = open_page(doubling)
    tile = page.locator("#grid a").nth(50)
    tile.press("Enter")
    expect(page.locator("#fan > svg")).to_be_focused()
    page.go_back()
    expect(tile).to_be_focused()
    expect(tile).to_be_in_viewport()
    page.go_forward()
    expect(page.locator("#fan > svg")).to_be_focused()
    for link, part in (("Review", "#review"), ("All regions", "#regions")):
        page.press(f"nav >> text={link}", "Enter")
        page.keyboard.press("Tab")
        expect(page.locator(f"{part} :focus")).to_be_in_viewport()


def test_a_date_outlasts_the_way_to_the_legend_and_can_be_fixed_and_released(open_page, by_age):
    page = open_page(by_age, link="#region=048+|+65%2B")
    date, box = page.locator("#fan-date"), page.locator("#fan > svg").bounding_box()
    x, y = box["x"] + 0.93 * box["width"], box["y"] + 100
    page.mouse.move(x - 400, y)
    page.mouse.move(x, y, steps=3)
    expect(page.locator("#readout")).to_have_text("11 Jan 2025: median 210")
    median = page.locator("#legend b").first.bounding_box()
    page.mouse.move(median["x"], median["y"] + 5, steps=8)
    assert (date.text_content(), legend(page)["Median (ensemble)"]) == ("11 January 2025", "210")
    for release in (lambda: page.click("#release"), lambda: page.keyboard.press("Escape")):
        expect(page.locator("#fan-hint")).to_contain_text("click")
        page.mouse.click(x, y)
        page.mouse.move(x - 300, y)
        assert (date.text_content(), page.text_content("#fan-hint")) == ("11 January 2025", "This date is fixed.")
        release()
        page.mouse.move(x - 300, y + 1)
        expect(date).to_contain_text("2024")


def test_a_note_and_a_tile_give_the_reported_value_and_name_the_nowcast(open_page, tmp_path):
    weeks, noise = pd.date_range("2024-06-01", periods=24, freq="7D"), np.random.default_rng(3)
    final = pd.DataFrame({"region": list("abcdef")}).merge(pd.DataFrame({"date": weeks}), how="cross")
    final["new"] = noise.poisson(90, len(final))
    first = final.assign(new=(0.85 * final["new"]).round(), as_of=final["date"] + pd.Timedelta(days=3))
    first.loc[23, "new"] = 870
    later = final[final["date"] < weeks[-1]].assign(as_of=final["date"] + pd.Timedelta(days=10))
    pipeline.forecast(pd.concat([first, later]), 2, "2024-11-13", run=tmp_path, jobs=1)
    page = open_page(pipeline.write_report(tmp_path).parent)
    expect(page.locator("#fan-notes")).to_contain_text(": 870 where about")
    expect(page.locator("#grid small").first).to_have_text(re.compile(r"^870 \(nowcast.(?!870)[\d,]+\) →"))


@pytest.fixture(scope="module")
def analyst(climb, tmp_path_factory):
    """Four years in 30 districts, forecast as of two weeks before the end, with their total and a limit.

    District n has 100 n a week, but district 1 once had an outbreak of 50,000.
    """
    weeks = pd.DataFrame({"date": pd.date_range(end="2025-03-01", periods=210, freq="7D")})
    table = pd.DataFrame({"size": range(1, 31)}).merge(weeks, how="cross")
    table = table.assign(region="District " + table["size"].astype(str), cases=100 * table.pop("size"))
    table.loc[100, "cases"] = 50_000
    people = pd.DataFrame({"region": table["region"].unique(), "population": [5000] + [1_000_000] * 29})
    folder = tmp_path_factory.mktemp("analyst")
    options = {"totals": True, "exceeds": 2550, "covariates": people, "kind": "new", "jobs": 1}
    pipeline.forecast(table, 2, "2025-02-16", model=climb, run=folder, **options)
    return pipeline.write_report(folder).parent


def test_the_total_has_its_outcome_and_is_no_region(open_page, analyst):
    page = open_page(analyst, link="#region=Total")
    assert legend(page)["Came true"] == "46,500"
    expect(page.locator("#verdict")).to_contain_text("5 of 30")
    assert page.get_attribute("#region", "placeholder") == "Search 30 regions"


def test_the_outlook_ranks_by_rate_sorts_and_leads_to_a_regions_answers(open_page, analyst):
    page, outlook = open_page(analyst), pipeline.open_run(analyst).tables["outlook"].set_index("region")
    regions = page.locator(".outlook a:visible")
    expect(regions).to_have_text(["Total", "District 1", *(f"District {size}" for size in range(30, 17, -1))])
    page.get_by_role("button", name="Latest week").click()
    expect(regions.nth(1)).to_have_text("District 30")
    page.check(".outlook input")
    regions.last.click()
    expect(page.locator("#fan-region")).to_have_text("District 1")
    row = outlook.loc["District 1"]
    answers = [" ".join(words.split()) for words in page.locator("#panels dd").all_text_contents()]
    assert answers[:3] == [
        "100 15 Feb 2025",
        f"{row.week:.0f} {row.week_low:.0f} to {row.week_high:.0f}",
        f"{20 * row.week:,.0f} rank 1",
    ]
    assert answers[4:6] == [f"{chance(row.above_usual)} usual 100", "under 1% limit 2,550"]
    assert answers[-1].lower().startswith(row.peak_timing)
    bar = page.locator("#panels title", has_text="1 March 2025, rising").text_content()
    assert float(bar.rpartition(" ")[2][:-1]) == pytest.approx(100 * row.rising, abs=0.55)


def test_a_seasonal_limit_is_drawn_month_by_month(open_page, tmp_path):
    months = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=49, freq="MS")})
    months["new"] = 100 * months["date"].dt.month
    pipeline.forecast(months, 2, model="baseline", exceeds="seasonal", run=tmp_path, jobs=1)
    page = open_page(pipeline.write_report(tmp_path).parent)
    expect(page.locator("#fan > svg")).to_contain_text("new, monthly")
    expect(page.locator("#fan-notes")).to_contain_text("passing what is usual for the season by March 2024")
    assert legend(page)["Usual for the season"] == "300"
    for date, line, value in (
        ("February 2024", "Usual for the season", "200"),
        ("January 2024", "History", "100"),
    ):
        page.press("#fan > svg", "ArrowLeft")
        expect(page.locator("#fan-date")).to_have_text(date)
        assert legend(page)[line] == value
    lines = pipeline.report.chart(tmp_path).axes[0].lines
    assert [list(line.get_ydata()) for line in lines if line.get_label() == "Usual for the season"] == [[200, 300]]


def outlook_row(page, name):
    row = page.locator(".outlook tr", has=page.get_by_role("link", name=name, exact=True))
    return [" ".join(text.split()) for text in row.locator("td").all_inner_texts()]


@pytest.mark.parametrize("width", [320, 1100])
def test_the_page_opens_on_what_is_unusual_and_says_by_how_much(open_page, monthly, width):
    page = open_page(monthly, width)
    expect(page.locator("#attention")).to_contain_text("unusual for the time of year")
    first = page.locator("#unusual li").first
    expect(first).to_have_text("Flood: 500 in the latest month, 5.0 times the usual 100.")
    expect(first).to_be_in_viewport(ratio=1)
    expect(page.locator(".outlook td").first).to_have_text("Flood unusual")
    expect(page.locator("#fan-region")).to_have_text("Flood")


def test_the_page_tells_of_a_past_peak_of_no_peak_and_of_a_series_that_has_ended(open_page, monthly):
    page = open_page(monthly)
    assert outlook_row(page, "Total")[-1] == "Peaked in September 2024 at 22,000"
    expect(page.locator("#verdict")).to_contain_text("22,000 Total, peaked in September 2024")
    assert outlook_row(page, "Nil")[-2:] == ["under 1%", "No clear peak"]
    assert outlook_row(page, "Gone") == ["Gone", "400 Feb 2024", "", "ended", "", "", ""]
    expect(page.locator("h1")).to_contain_text("falling in 2 of 4 regions, steady in 1, ended in 1.")


def test_months_are_months_and_have_their_year(open_page, seasons, climb, tmp_path):
    class Repeat(type(climb)):
        def predict(self, panel, task):
            median = np.tile(panel.series[task.target].reported[:, -12:], 2)[:, : task.horizon]
            return Prediction(median[..., None] * (0.95 + 0.1 * np.array(task.levels)))

    pipeline.forecast(seasons.query("region == 'Calm'"), 18, model=Repeat(), exceeds=9000, run=tmp_path, jobs=1)
    page = open_page(pipeline.write_report(tmp_path).parent)
    peak = outlook_row(page, "Calm")[-1]
    assert peak.startswith("Peaked in September 2024 at 20,000 next around September 2025 (Sep 2025 to Sep 2025)")
    expect(page.locator("#readout")).to_contain_text("Jun 2026: median")
    text = " ".join(page.locator("main > :not(#review)").all_text_contents())
    assert re.findall(r"\b(?:28|29|30|31)\s(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)", text) == []


def assert_one_number_for_next_week(page, folder, target, series):
    """By series id, its keys in the workbook."""
    sheets = pd.read_excel(folder / "f.xlsx", None)
    for id_, keys in series.items():
        page.evaluate("(hash) => (location.hash = hash)", urlencode({"region": id_, "target": target}))
        expect(page.locator("#fan-region")).to_have_text(id_.replace(" | ", ", "))
        wanted = pd.DataFrame([keys | {"Target": target}])
        summary, dated = (sheets[name].merge(wanted).iloc[0] for name in ("Summary", "Forecast"))
        assert summary[["Next", "95% low", "95% high"]].tolist() == dated[["Median", "95% low", "95% high"]].tolist()
        while page.inner_text("#fan-date") != day(dated["Date"]):
            page.press("#fan > svg", "ArrowLeft")
        median, low, high = (amount(dated[name], target != "rate") for name in ("Median", "95% low", "95% high"))
        assert (next(iter(legend(page).values())), legend(page)["95% interval"]) == (median, f"{low} to {high}")
        assert page.locator("#panels dd").nth(1).inner_text().split() == [median, low, "to", high]


def test_next_week_is_one_number_on_the_page_the_chart_and_the_workbook(open_page, compound, tmp_path):
    weeks = pd.DataFrame({"date": pd.date_range("2024-10-05", periods=9, freq="7D")})
    table = pd.DataFrame({"region": ["a", "b", "c"], "cases": [11, 617, 8000]}).merge(weeks, how="cross")
    edit = pd.DataFrame({"region": ["c"], "action": "set", "value": 9000, "target": "cases"})
    options = {"model": compound(1.1345), "totals": True, "overrides": edit, "value_column": ["cases", "rate"]}
    pipeline.forecast(table.assign(rate=table["cases"] / 730), 2, out=tmp_path / "f.xlsx", run=tmp_path, **options)
    page = open_page(pipeline.write_report(tmp_path).parent)
    assert_one_number_for_next_week(page, tmp_path, "rate", {name: {"Region": name} for name in "ab"})
    assert_one_number_for_next_week(page, tmp_path, "cases", {name: {"Region": name} for name in ("Total", *"abc")})
    assert legend(page)["Median (compound)"] == "9,000"


def test_german_flu_has_one_number_for_next_week_in_all_17_regions(open_page, shared, tmp_path):
    options = {"model": "baseline", "totals": True, "target": "Fallzahl", "out": tmp_path / "f.xlsx", "run": tmp_path}
    table = pipeline.forecast(shared / "files" / "IfSG_Influenzafaelle.tsv", 4, "2025-01-12", **options)
    series = {f"{name} | 00+": {"Region": name, "Group": "00+"} for name in table["region"].unique()}
    assert len(series) == 17
    assert_one_number_for_next_week(open_page(pipeline.write_report(tmp_path).parent), tmp_path, "Fallzahl", series)


def test_every_ranked_target_of_a_hub_has_a_verdict(open_page, shared, tmp_path):
    hub = shared / "hubs" / "flusight-peaks"
    standings = pipeline.replay(hub, "2024-12-07", "2024-12-07", model="baseline", out=tmp_path, jobs=1)
    page, ours = open_page(pipeline.write_report(tmp_path).parent), standings[standings["ours"]]
    assert len(ours) == 4
    expect(page.locator("#verdict .target")).to_have_text(ours["target"].tolist())
    expect(page.locator("#leaderboard h3")).to_have_text(ours["target"].tolist())
    lost = ours["target"].tolist().index("peak week inc flu hosp")
    expect(page.locator("h1").nth(lost)).to_contain_text("loses to FluSight-ensemble")
    expect(page.locator("#verdict")).to_contain_text("ranked probability score, against FluSight-ensemble's")


def test_the_best_rival_has_its_own_figure_under_it_though_the_baseline_leads(open_page, contest, climb, tmp_path):
    folder = shutil.copytree(contest, tmp_path / "contest")
    entries = pd.read_parquet(folder / "truth.parquet").merge(pd.DataFrame({"model": ["steady", "blunt"]}), "cross")
    entries["value"] += entries["model"].map({"steady": 1, "blunt": 31})
    entries.to_parquet(folder / "entries.parquet")
    (folder / "contest.toml").write_text('baseline = "steady"')
    pipeline.replay(folder, model=climb, out=tmp_path / "run", jobs=1)
    page = open_page(pipeline.write_report(tmp_path / "run").parent)
    expect(page.locator(".rival")).to_have_text("The best rival is blunt.")
    expect(page.locator(".rival + .figures li").first).to_contain_text("−75.0% error against blunt")  # 7.75 to 31


def test_the_outlook_fits_its_box_and_keeps_its_names_in_view_on_a_phone(open_page, analyst, monthly):
    for folder in (analyst, monthly):
        for width in (768, 1100):
            box = open_page(folder, width).locator(".scrolls")
            assert box.evaluate("(box) => box.scrollWidth - box.clientWidth") == 0
        page = open_page(folder, 320)
        page.locator(".outlook .when").first.scroll_into_view_if_needed()
        assert page.locator(".scrolls").evaluate("(box) => box.scrollLeft") > 100
        expect(page.locator(".outlook a").first).to_be_in_viewport(ratio=1)


def test_largest_first_follows_the_numbers_shown(open_page, analyst):
    page = open_page(analyst, link="#order=size")
    expect(tiles(page)).to_have_text(["Total", *(f"District {size}" for size in range(30, 0, -1))])


def test_a_pdf_has_the_chart_and_every_tile_whole_and_no_control(open_page, analyst, tmp_path):
    if shutil.which("pdftoppm") is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs poppler's `pdftoppm` on the PATH")
    open_page(analyst, width=1600).pdf(path=(pdf := tmp_path / "page.pdf"), format="A4")
    text = subprocess.run(["pdftotext", "-bbox", pdf, "-"], capture_output=True, text=True, check=True).stdout
    subprocess.run(["pdftoppm", "-r", "72", pdf, tmp_path / "page"], check=True)  # a pixel is then a point
    has_median = {"Values": [], "→": []}
    for words, image in zip(text.split("<page ")[1:], sorted(tmp_path.glob("*.ppm")), strict=True):
        pixels = np.array(Image.open(image)).astype(int)
        is_blue = (pixels[..., 2] - pixels[..., 0] > 90) & (pixels[..., 1] > 90)
        for x, y, word in re.findall(r'xMin="(\d+)\S+ yMin="(\d+).*>(Values|→)<', words):
            x, y = int(x), int(y)
            near = is_blue[y - 230 : y, 450:] if word == "Values" else is_blue[y : y + 62, x : x + 75]
            has_median[word].append(near.any())
    assert has_median["Values"] == [True], "the median, at the right of the main chart"
    assert has_median["→"][1:] == [True] * 31, "each tile's median, on the page of its caption"
    assert [word for word in ("Search", "Linear", "Order", "Save", "Show", "click") if f">{word}<" in text] == []


@pytest.mark.parametrize(("low", "high"), [(120, 90_000), (1100, 9500), (31_000, 48_000), (0, 3e7), (0.0004, 0.03)])
def test_log_ticks_enclose_the_forecast(tab, low, high):
    script = (files("pipeline.report") / "assets/scales.js").read_text("utf-8")
    ticks = tab[0].evaluate(f"() => {{ {script}; return valueScale({low}, {high}, {min(1, high / 100)}, true).ticks }}")
    assert ticks[0] <= low < high <= ticks[-1]
    assert 4 <= len(ticks) <= 11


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
    ticks = [int(tick.replace(",", "")) for tick in page.locator("#fan g [text-anchor=end]").all_text_contents()]
    assert ticks[0] <= 9**5 < 9**5 * 128 <= ticks[-1]

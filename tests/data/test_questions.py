"""Where the evidence does not settle what a run depends on, it asks once, and every answer can be pasted."""

import gzip
import shlex
import tomllib
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from pipeline import UserError, forecast, inspect, load_panel, load_settings, submit
from pipeline.cli import app
from pipeline.data.dataset import load_dataset
from pipeline.data.panel import Panel
from pipeline.messages import Unsettled

FORECAST = app.commands["forecast"]
LAYOUTS = (
    *("week-columns", "column-per-season", "season-and-week", "dhis2-sunday-weeks", "monthly", "legacy-encoding"),
    *("new-in-a-name", "reporting-triangle", "long-delay", "line-list", "repeated-case-ids", "overlapping-ages"),
    *("rows-only-with-cases", "large-region-stops", "weekly-reporter", "rolling-sum", "percent-cells", "yearly-reset"),
)
"""The cases that differ in what a config has to say."""
FOREIGN = {
    "date": "päivä",
    "region": "alue",
    "year": "vuosi",
    "week": "viikko",
    "epiweek": "viikko",
    "disease": "tauti",
    "case_id": "tunnus",
}


@pytest.fixture
def random():
    return np.random.default_rng(5)


@pytest.fixture(params=["English", "Finnish"])
def spelt(request):
    """A frame as it is, or under headers that the reader has never seen."""

    def spell(rows):
        unknown = {name: "määrä" + "x" * at for at, name in enumerate(rows)}
        return rows if request.param == "English" else rows.rename(columns=unknown | FOREIGN)

    return spell


def table(name, step=1, start="2022-01-01", key="region", **series):
    frames = (
        pd.DataFrame({"date": pd.date_range(start, periods=len(values), freq=f"{step}D"), key: label, name: values})
        for label, values in series.items()
    )
    return pd.concat(frames, ignore_index=True)


def suggested(error):
    """The lines of a message that are there to be pasted."""
    return [line.strip() for line in error.message.splitlines() if line.startswith("    ")]


def pasted(line):
    """The settings that the command line makes of these options."""
    given = FORECAST.make_context("forecast", ["data", "--horizon=1", "--out=f.csv", *shlex.split(line)]).params
    unused = ("data", "horizon", "out")
    return {name: value for name, value in given.items() if value not in (None, (), [], False) and name not in unused}


def medians(data, line="", *answers):
    """Next step's by series. If the run asks, these answers must be among those offered, and they are then pasted."""
    try:
        rows = forecast(data, 1, model="baseline", quantiles=[0.5], **pasted(line))
    except Unsettled as error:
        offered = [answer for answer in answers if answer in suggested(error)]
        assert offered, error.message
        rows = forecast(data, 1, model="baseline", quantiles=[0.5], **pasted(" ".join([line, *offered])))
    return rows.set_index(rows.filter(["region", "group"]).astype(str).agg(" ".join, axis=1))["value"].to_dict()


def asks(data, line=""):
    with pytest.raises(Unsettled) as error:
        forecast(data, 1, model="baseline", **pasted(line))
    return suggested(error.value)


def near(expected, within=0.15):
    return pytest.approx(expected, rel=within)


def seven_day_sums(random, mean, days=135):
    return np.convolve(random.poisson(mean / 7, days + 6), np.ones(7), "valid")


@pytest.mark.parametrize("weekdays", [[6], [0, 1, 2, 3, 4]])
def test_a_rolling_sums_gaps_are_no_zeros(weekdays, random, spelt):
    rows = table("Weekly new admissions", A=seven_day_sums(random, 1400), B=seven_day_sums(random, 700))
    rows = spelt(rows[(rows["region"] == "A") | rows["date"].dt.day_of_week.isin(weekdays)])
    assert medians(rows, "--weekly", "--region-column alue", "--kind rolling") == near({"A": 1400, "B": 700})
    (days,) = load_panel(rows, region_column=rows.columns[1]).series.values()
    assert np.nanmin(days.repaired.new) > 500


@pytest.mark.parametrize(("name", "days"), [("obsazena_luzka", 35), ("obsazena_luzka", 120), ("férőhely", 60)])
def test_a_rise_under_an_unfamiliar_name_is_asked_about(name, days, random):
    rows = table(name, A=200 + random.poisson(5, days).cumsum(), B=300 + random.poisson(8, days).cumsum())
    assert {"--kind total", "--kind level"} <= set(asks(rows))


@pytest.mark.parametrize(
    ("name", "mean", "kind", "week"),
    [("posti_letto", 5, "level", 5), ("zapadalnosc", 45, "rate", 45), ("tapaukset", 100, "new", 700)],
)
def test_whole_numbers_under_an_unfamiliar_name_are_asked_about_only_for_weeks(name, mean, kind, week, random):
    rows = table(name, A=random.poisson(mean, 141))
    assert len(medians(rows)) == 1
    assert f"--kind {kind}" in asks(rows, "--weekly")
    assert medians(rows, f"--weekly --kind {kind}") == near({"A": week}, 0.3)


def test_whole_percentages_under_an_unfamiliar_name_are_not_summed(random):
    rows = table("Positivrate", 7, **{name: random.integers(82, 95, 60) for name in "ABC"})
    assert "--kind share" in asks(rows, "--totals")
    assert set(medians(rows, "--totals --kind share")) == set("ABC")


@pytest.mark.parametrize(("name", "fraction"), [("index_cases", 0), ("décès", 0.3), ("deaths", 0.3)])
def test_counts_are_never_averaged_unasked(name, fraction, random, spelt):
    rows = spelt(table(name, A=random.poisson(100, 141) + fraction))
    assert list(medians(rows, "--weekly", "--kind new").values()) == near([700])


@pytest.mark.parametrize("line", ["", "--weekly", "--totals", "--weekly --totals"])
def test_date_region_and_cases_need_no_option(line, random):
    assert medians(table("cases", A=random.poisson(900, 71), B=random.poisson(50, 71)), line)["A"] > 800


def test_one_regions_written_zeros_do_not_make_the_others_gaps_missing(random, spelt, grid):
    full = table("cases", **{f"R{at}": random.poisson(0.15, 120) for at in range(20)}, Z=np.zeros(120, dtype=int))
    rows = spelt(full[(full["cases"] > 0) | (full["region"] == "Z")])
    assert medians(rows, "--totals", "--absent zero", "--kind new", "--region-column alue")["Total"] < 8
    assert grid(full[(full["cases"] > 0) | (full["region"] == "Z")]).notna().all(axis=None)


@pytest.mark.parametrize("kind", ["new", "total"])
def test_daily_reports_that_turn_weekly_can_be_read_as_batches(kind, grid):
    rows = table("cases", A=np.arange(1, 107) * 100)
    rows = rows[(rows.index < 50) | (rows.index % 7 == 0)]
    rows = rows if kind == "total" else rows.assign(cases=rows["cases"].diff().fillna(100))
    weeks = grid(rows, **pasted(f"--weekly --kind {kind} {asks(rows)[0]}"))
    assert weeks.iloc[0, -2:].tolist() == {"new": [700, 700], "total": [9900, 10600]}[kind]


def test_absent_zeros_do_not_settle_whether_a_rise_is_a_total(random):
    rows = table("tapaukset", A=200 + random.poisson(5, 30).cumsum())
    assert "--kind total" in asks(rows.drop(index=range(3, 27, 3)), "--absent zero")


def test_a_levels_gaps_are_no_zeros(random, grid):
    rows = table("beds", A=random.integers(1, 4, 90), B=random.integers(1, 4, 90)).sample(frac=0.5, random_state=1)
    assert np.nanmin(grid(rows)) == 1


def test_a_series_that_weeks_would_empty_is_not_forecast_from_what_is_left(random):
    rows = table("cases", A=random.poisson(200, 141), B=random.poisson(100, 141))
    rows = rows[(rows["region"] == "A") | (rows["date"] < "2022-02-01") | (rows["date"].dt.day_of_week != 2)]
    assert asks(rows, "--weekly")[:2] == ["--absent zero", "--absent missing"]
    assert medians(rows, "--weekly --absent zero") == near({"A": 1400, "B": 600})
    assert set(medians(rows, "--weekly --absent missing")) == {"A"}


@pytest.mark.parametrize("mark", ["ND", "n.d.", "<LOD", "alle rajan"])
def test_a_mark_that_may_be_low_or_missing_is_a_question(mark, spelt):
    rows = spelt(table("concentration", 7, A=[*map(str, np.geomspace(20_000, 3500, 30).round(1)), *[mark] * 6]))
    assert asks(rows) == [shlex.join(["--mark", f"{mark}={value}"]) for value in ("missing", 0)]
    assert max(medians(rows, asks(rows)[1]).values()) < 100


def test_counties_that_carry_their_districts_count_are_counted_once(random, spelt):
    joint = dict.fromkeys("ABCD", random.poisson(100, 40))
    rows = spelt(table("cases", 7, **joint, E=random.poisson(50, 40), F=random.poisson(50, 40)))
    assert medians(rows, "--totals", "--kind new", "--region-column alue")["Total"] == near(200, 0.25)


def test_of_many_unfamiliar_columns_the_user_chooses(random, spelt):
    rows = table("Current week", 7, Ohio=random.poisson(20, 60))
    now = rows["Current week"]
    others = {"Previous 52 week Max": now.cummax(), "Cumulative YTD": now.cumsum(), "YTD last year": now.cumsum() + 3}
    rows = spelt(rows.assign(**others))
    assert list(medians(rows, asks(rows)[0]).values()) == near([20], 0.3)


def test_many_unfamiliar_columns_may_be_regions(random):
    rows = table("EC", 7, A=random.poisson(20, 60).cumsum()).drop(columns="region")
    rows = rows.assign(FS=2 * rows["EC"], GP=3 * rows["EC"], UNKNOWN=random.poisson(9, 60))
    assert set(medians(rows, "--kind total", "--columns regions")) == {"EC", "FS", "GP", "UNKNOWN"}


def test_diseases_have_no_total(random, spelt):
    rows = spelt(table("cases", 7, key="disease", Dengue=random.poisson(200, 40), Cholera=random.poisson(30, 40)))
    line = "--totals --kind new"
    assert not any("Total" in name for name in medians(rows, line, "--target-column tauti"))


def test_weeks_may_end_on_sunday_and_a_day_that_is_left_out_is_named(spelt, caplog):
    days = pd.date_range("2025-01-13", "2025-08-10")
    rows = pd.DataFrame({"date": days.repeat([*np.resize([4, 6, 5, 5, 3, 7, 5], len(days) - 1), 35]), "region": "A"})
    rows = spelt(rows.assign(case_id=rows.index + 1))
    medians(rows, "--weekly", "--count-rows")
    assert 'Left out 1 day of a part week, up to 2025-08-10. With `week_system="iso"`' in caplog.text
    panel = load_panel(rows, weekly=True, week_system="iso", count_rows=True)
    assert (panel.dates[-1], panel.series["cases"].reported[0, -2:].tolist()) == (days[-1], [35, 65])


@pytest.mark.parametrize("stem", ["value_", "viive "])
@pytest.mark.parametrize("added", [True, False])
def test_a_reporting_triangle_is_one_target_with_releases(stem, added, random, grid):
    counts = pd.DataFrame(random.poisson([300, 100, 30, 5, 1], (20, 5)), columns=[f"{stem}{at}w" for at in range(5)])
    counts = counts.mask(np.add.outer(range(20), range(5)) >= 20)
    rows = (counts if added else counts.cumsum(axis=1)).assign(date=pd.date_range("2024-01-07", periods=20, freq="7D"))
    assert grid(rows).iloc[0].tolist() == counts.sum(axis=1).tolist()
    assert grid(rows, as_of="2024-01-15").iloc[0].tolist() == [counts.iloc[0, :2].sum(), counts.iloc[1, 0]]
    assert grid(rows.iloc[:, ::-1]).equals(grid(rows))
    assert grid(rows[:10], columns="delays").iloc[0].tolist() == counts[:10].sum(axis=1).tolist()


@pytest.mark.parametrize(
    "top", ["# source=Institute, University, town, period=2022\n", '# a "quote\n#b,c,d\n\n', "# ", "#x;y\n# "]
)
def test_comment_lines_are_skipped(top, saved, grid):
    read = grid(
        saved(f"{top}date,region,cases\n2022-01-01,#1 Clinic,3\n# revised, twice, in, May\n2022-01-02,#1 Clinic,2\n")
    )
    assert read.loc["#1 Clinic"].tolist() == [3, 2]


def test_weeks_as_columns(grid):
    rows = pd.DataFrame({"Kunta": ["A", "B"]} | {f"2024{week:02}": [week % 5, 9] for week in range(1, 41)})
    assert grid(rows).loc["A"].iloc[:2].to_dict() == {"2024-01-07": 1, "2024-01-14": 2}
    assert grid(rows.iloc[:, :9], week_system="cdc").columns[0] == "2024-01-06"
    assert asks(rows.iloc[:, :14]) == ["--week-system iso", "--week-system cdc"]
    assert asks(rows.iloc[:, :13]) == ["--week-system iso", "--week-system cdc", "--months"]
    assert grid(rows.iloc[:, :13], months=True).columns[0] == "2024-01-31"
    assert grid(rows.iloc[:, :13].assign(**{"202501": 3})).columns[-2:].tolist() == ["2024-12-31", "2025-01-31"]


def test_weeks_that_begin_on_sunday_as_dhis2_writes_them(spelt, grid):
    rows = spelt(pd.DataFrame({"periodid": ["2024SunW52", "2025SunW1", "2025SunW2"], "cases": [5, 9, 7]}))
    assert grid(rows).iloc[0].to_dict() == {"2024-12-28": 5, "2025-01-04": 9, "2025-01-11": 7}


def test_a_files_name_may_be_its_region(tmp_path, random, spelt):
    for name, mean in {"lazio": 2000, "valle-d-aosta": 90}.items():
        rows = pd.DataFrame({"year": [2025] * 10 + [2026] * 9, "week": [*range(43, 53), *range(1, 10)]})
        spelt(rows.assign(cases=random.poisson(mean, 19))).to_csv(tmp_path / f"{name}-latest-ARI.csv", index=False)
    for data in (tmp_path, sorted(tmp_path.iterdir())):
        assert medians(data, "", "--region-in-name") == near({"lazio": 2000, "valle-d-aosta": 90}, 0.25)


def test_a_week_53_that_is_split_by_the_calendar_year_can_be_added_up(spelt, grid):
    rows = pd.DataFrame({"year": [2025] * 13 + [2026] * 6, "epiweek": [*range(41, 54), *range(1, 6), 53]})
    rows = spelt(rows.assign(cases=[*np.resize([140, 150, 130], 12), 90, 132, 146, 138, 155, 136, 51]))
    assert "--repeats sum" in asks(rows)
    assert grid(rows, repeats="sum").iloc[0].loc["2026-01-03":"2026-01-10"].tolist() == [141, 132]


def test_a_few_numbers_beside_years_may_be_months_or_weeks(grid):
    rows = pd.DataFrame({"vuosi": 2024, "jakso": range(1, 9), "cases": np.resize([70, 90, 80], 8)})
    assert [grid(rows, **pasted(line)).columns[0] for line in asks(rows)] == ["2024-01-07", "2024-01-06", "2024-01-31"]


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("big5", ["新北市", "桃園市"]),
        ("shift_jis", ["東京都", "神奈川県"]),
        ("cp1250", ["Łódzkie", "Świętokrzyskie"]),
        ("cp1254", ["Şanlıurfa", "Muğla"]),
        ("tis_620", ["กรุงเทพมหานคร", "เชียงใหม่"]),
    ],
)
def test_legacy_encodings(encoding, names, random, tmp_path):
    rows = table("cases", 7, **{name: random.poisson(100, 40) for name in names})
    rows.to_csv(tmp_path / "counts.csv", encoding=encoding, index=False)
    for options in ({}, {"encoding": encoding}):
        assert set(load_panel(tmp_path / "counts.csv", **options).regions) == set(names)


def test_a_template_that_spells_a_country_otherwise_is_a_question(tmp_path, random):
    means = {"Czechia": 5000, "Burma": 900, "Peru": 30, "Chile": 30, "Fiji": 30}
    table("cases", **{name: random.poisson(mean, 60) for name, mean in means.items()}).to_csv(tmp_path / "train.csv")
    spelling = {"Czechia": "Czech Republic", "Burma": "Myanmar"}
    template = table("cases", start="2022-03-02", **{spelling.get(name, name): [0] for name in means})
    template.to_csv(tmp_path / "sample_submission.csv", index=False)
    with pytest.raises(Unsettled) as error:
        submit(tmp_path, out=tmp_path / "out" / "entry.csv", model="baseline")
    answers = ["--rename 'Czech Republic=Czechia'", "--rename Myanmar=Burma"]
    assert set(answers) <= set(suggested(error.value))
    submit(tmp_path, out=tmp_path / "out" / "entry.csv", model="baseline", **pasted(" ".join(answers)))
    entry = pd.read_csv(tmp_path / "out" / "entry.csv").set_index("region")["cases"]
    assert entry[["Czech Republic", "Myanmar"]].tolist() == near([5000, 900])


def test_two_names_may_be_one_series(random, grid):
    rows = table("cases", Burma=random.poisson(50, 30))
    renamed = rows.assign(region=rows["region"].mask(rows.index > 19, "Myanmar"))
    assert grid(renamed, rename="Burma=Myanmar").loc["Myanmar"].tolist() == rows["cases"].tolist()


@pytest.mark.parametrize("line", ["", "--kind new"])
@pytest.mark.parametrize("first", [30, 117])
def test_three_corrections_leave_counts_counts(line, first, random):
    counts = random.poisson(20, 120)
    counts[first : first + 3] = -15
    assert forecast(table("cases", A=counts), 7, model="baseline", **pasted(line))["value"].min() >= 0


@pytest.mark.parametrize("line", ["", "--kind share"])
def test_one_cell_over_100_leaves_a_percentage_its_ceiling(line, random):
    rows = table("percent_occupied", 7, A=[100.6, *random.uniform(90, 99.5, 59)])
    assert forecast(rows, 4, model="baseline", **pasted(line))["value"].max() == 100
    assert asks(rows.assign(percent_occupied=rows["percent_occupied"] + 8), "--kind share") == ["--kind rate"]


@pytest.fixture
def doubtful(random):
    """A file with three open questions, under `--weekly`."""
    rows = table("luzka", A=random.poisson(30, 70)).astype({"luzka": str}).assign(úmrtí=random.poisson(9, 70))
    rows.loc[5, "luzka"] = "ND"
    return rows


def test_every_open_question_is_in_one_message(doubtful):
    answers = ["--mark ND=missing", "--kind luzka=level", "--kind 'úmrtí=new'"]
    assert set(answers) <= set(asks(doubtful, "--weekly"))
    weeks = forecast(doubtful, 1, model="baseline", quantiles=[0.5], **pasted(" ".join(["--weekly", *answers])))
    assert weeks.set_index("target")["value"].to_dict() == near({"luzka": 30, "úmrtí": 63}, 0.3)


def test_the_config_holds_each_open_question_with_answers_that_work(doubtful, tmp_path):
    inspect(doubtful, weekly=True, out=(config := tmp_path / "reading.toml"))
    text = config.read_text(encoding="utf-8")
    assert text.count("Open question") == 3
    for answer in ('mark."ND" = "missing"', 'kind."luzka" = "level"', 'kind."úmrtí" = "new"'):
        text = text.replace(f"# {answer}", answer)
    config.write_text(text, encoding="utf-8")
    assert len(forecast(doubtful, 1, model="baseline", quantiles=[0.5], config=config)) == 2


def test_the_config_reads_a_later_file_in_the_same_way(random, tmp_path):
    def save(rows):
        rows.to_csv(tmp_path / "counts.csv", index=False, date_format="%d/%m/%Y", sep=";", encoding="cp1250")
        return tmp_path / "counts.csv"

    inspect(
        save(table("cases", 7, Łódź=random.poisson(40, 30))), encoding="cp1250", out=(config := tmp_path / "r.toml")
    )
    decided = {"date_column": "date", "date_order": "dmy", "kind": {"cases": "new"}, "absent": "missing"}
    assert decided.items() <= tomllib.loads(config.read_text(encoding="utf-8")).items()
    later = save(table("cases", 7, Łódź=np.arange(1, 60) * 1000).assign(checked=range(3, 62)))
    panel = load_panel(later, config=config)
    assert (panel.targets, list(panel.regions), panel.series["cases"].spec.kind) == (["cases"], ["Łódź"], "new")


def read(path, line="", **options):
    settings = load_settings(**options, **pasted(line))
    panel = Panel.as_of(load_dataset(path, settings))
    panel.require_settled(panel.targets)
    return panel


@pytest.fixture
def cases(shared):
    return [*sorted((shared.parent / "cases").glob("*.csv*")), shared.parent / "cases" / "a-file-per-region"]


def test_every_suggested_option_answers_its_question_in_every_case(cases):
    def questions(path, line=""):
        """These options leave the most open."""
        try:
            read(path, f"--weekly --totals {line}")
        except Unsettled as error:
            return error.questions
        except UserError:
            if line:
                raise
        return ()

    answers = [(path, one, line) for path in cases for one in questions(path) for line in suggested(Unsettled(one))]
    assert len(answers) > 50
    for path, question, line in answers:
        assert question not in questions(path, line), (path.name, line)


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_config_changes_nothing_in_how_a_case_is_read(name, shared, tmp_path):
    path, config = shared.parent / "cases" / f"{name}.csv", tmp_path / "reading.toml"
    assert "stops" not in set(inspect(path, out=config)["subject"])
    assert read(path, config=config).fingerprint == read(path).fingerprint


def test_a_gzip_that_unpacks_past_the_limit_is_refused_in_little_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.data.reading.files.MAX_FILE_BYTES", 50_000_000)
    (tmp_path / "bomb.csv.gz").write_bytes(gzip.compress(bytes(10**6)) * 60)
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match="bytes unpacked"):
            load_panel(tmp_path / "bomb.csv.gz")
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


def test_tests_and_cases_under_an_unfamiliar_header_are_not_added_unasked(random):
    rows = table("cases", 7, key="category", Tests=random.poisson(900, 40), Deaths=random.poisson(9, 40))
    assert asks(rows, "--totals") == ["--group-column category", "--target-column category"]


def test_a_wide_tables_diseases_are_not_added_unasked(random):
    rows = table("cases", 7, key="tauti", Rutto=random.poisson(90, 40), Kolera=random.poisson(9, 40))
    wide = rows.pivot(index="date", columns="tauti", values="cases")
    assert "--columns targets" in asks(wide, "--totals")
    assert "--target-column tauti" in asks(wide.T.rename(columns="{:%F}".format), "--totals")


def test_days_of_the_month_may_stand_under_date(grid):
    rows = pd.DataFrame({"year": 2020, "month": [2, 2, 3], "date": [28, 29, 1], "cases": [5, 9, 7]})
    assert grid(rows).iloc[0].to_dict() == {"2020-02-28": 5, "2020-02-29": 9, "2020-03-01": 7}


def test_totals_of_one_series_depend_on_no_kind(random):
    assert medians(table("tapaukset", 7, A=random.poisson(400, 30)), "--totals") == near({"A": 400})


def test_a_total_that_never_ends_a_week_is_told_to_drop_weekly(random):
    rows = table("cumulative cases", A=random.poisson(50, 70).cumsum())
    rows["cumulative cases"] = rows["cumulative cases"].mask(rows["date"].dt.day_of_week == 5)
    with pytest.raises(UserError, match="Drop `weekly`"):
        forecast(rows, 1, model="baseline", weekly=True)


def test_answers_on_the_command_line_add_to_those_in_the_config(doubtful, tmp_path):
    doubtful.loc[9, "luzka"] = "<LOD"
    (config := tmp_path / "reading.toml").write_text('mark.ND = "missing"\nkind.luzka = "level"')
    line = "--weekly --mark '<LOD=0' --kind 'úmrtí=new'"
    assert {name: one.spec.kind for name, one in read(doubtful, line, config=config).series.items()} == {
        "luzka": "level",
        "úmrtí": "new",
    }


def test_a_name_that_says_level_is_questioned_if_months_of_values_never_fall(tmp_path):
    totals = np.random.default_rng(0).poisson(30, (4, 90)).cumsum(axis=1)
    days = pd.date_range("2024-01-01", periods=90).strftime("%Y-%m-%d")
    pd.DataFrame(totals, pd.Index(list("ABCD"), name="region"), days).to_csv(path := tmp_path / "confirmed_current.csv")
    with pytest.raises(UserError, match="total"):
        forecast(path, 7, model="baseline")
    assert forecast(path, 7, model="baseline", kind="total")["value"].min() >= totals[:, -1].min()

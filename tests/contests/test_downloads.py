"""Template contests as their sites serve them."""

import shutil

import numpy as np
import pandas as pd
import pytest

from pipeline import UserError, backtest, blend, check, leaderboard, open_run, replay, submit
from pipeline.cli import app

PAST, AHEAD = pd.date_range("2023-02-01", "2023-03-09"), pd.date_range("2023-03-10", "2023-03-14")
PLACES = ["Côte d'Ivoire", "Guinea", "Guinea-Bissau", "Papua New Guinea"]


def steady(dates, **keys):
    """Each series stays at a level of its own, so that a forecast shows which series it was made for."""
    series = pd.MultiIndex.from_product(keys.values(), names=list(keys)).to_frame(index=False)
    return series.assign(visits=100 * (series.index + 1)).merge(pd.DataFrame({"date": dates}), how="cross")


def write(folder, **tables):
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return folder


@pytest.mark.parametrize(
    ("keys", "header", "form"),
    [
        ({"territory": PLACES}, "Territory X Date", "{territory} X {date:%m/%d/%Y}"),
        ({"territory": PLACES}, "ID", "{date:%Y%m%d}-{territory}-visits"),
        ({"cfips": [1001, 2013, 2022]}, "row_id", "{cfips:05}_{date:%Y-%m-%d}"),
        ({"clinic": [1, 2, 3], "ward": [1, 2, 3]}, "id", "{clinic}-{ward}-{date:%Y-%m-%d}"),
        ({"clinic": [1, 2, 3], "ward": [1, 2, 3]}, "id", "ward{ward}_clinic{clinic}_{date:%d %b %Y}"),
        ({"country": ["Peru", "Chile"], "age_group": ["0-14", "15+"]}, "id", "{age_group}|{country}|{date:%Y-%m-%d}"),
    ],
)
def test_ids_that_are_made_of_their_keys_need_no_test_file(keys, header, form, tmp_path):
    future = steady(AHEAD, **keys).sample(frac=1, random_state=0)
    ids = [form.format(**row) for row in future.to_dict("records")]
    write(tmp_path, Train=steady(PAST, **keys), SampleSubmission=pd.DataFrame({header: ids, "Predicted": 0}))
    filled = submit(tmp_path, tmp_path / "s.csv", model="baseline")
    assert filled[header].tolist() == ids
    assert filled["Predicted"].tolist() == future["visits"].tolist()


@pytest.mark.parametrize(
    ("step", "columns", "form"),
    [
        ("W-WED", {"year": "%G", "week": "%V"}, "%G-W%V"),
        ("W-WED", {"year": "%G", "epiweek": "%V"}, "%G%V"),
        ("W-MON", {"week_start": "%F"}, "%G_W%V"),
        ("MS", {"year": "%Y", "month": "%m"}, "%Y X %m"),
        ("MS", {"date": "%F"}, "%m_%Y"),
    ],
)
def test_ids_may_number_their_weeks_or_months(step, columns, form, tmp_path):
    rows = steady(pd.date_range(end="2023-06-30", periods=20, freq=step), district=["Gulu", "Lira"])
    rows["visits"] += np.random.default_rng(0).integers(0, 50, len(rows))
    asked = rows.groupby("district").tail(6)
    train = rows.drop(asked.groupby("district").tail(3).index)
    train = train.drop(columns="date").assign(**{name: train["date"].dt.strftime(how) for name, how in columns.items()})
    ids = asked["district"] + "_" + asked["date"].dt.strftime(form)
    filled = submit(write(tmp_path, train=train, sample_submission=ids.to_frame("ID").assign(y=0)), model="baseline")
    is_known = asked.index.isin(train.index)
    assert filled.loc[is_known, "y"].tolist() == asked.loc[is_known, "visits"].tolist()


@pytest.fixture(params=["dated", "spelt out", "looked up"])
def forms(request, tmp_path):
    """The tables of a download in each layout, which are written when it is entered, and the right entry."""
    future = steady(AHEAD, place=PLACES[1:]).assign(date=lambda rows: rows["date"].dt.strftime("%d %b %Y"))
    test = future[["date", "place"]].assign(id=future.index)
    tables = {
        "dated": {"sample_submission": test[["date", "place"]]},
        "spelt out": {"sample_submission": (test["place"] + " X " + test["date"]).to_frame("id")},
        "looked up": {"test": test, "sample_submission": test[["id"]]},
    }[request.param]
    tables["sample_submission"] = tables["sample_submission"].assign(visits=0)
    write(tmp_path, train=steady(PAST, place=PLACES[1:]))
    return tables, future["visits"].tolist()


@pytest.mark.parametrize(
    "change",
    [lambda rows: rows.assign(Notes=""), lambda rows: rows.replace(" ", "\N{NO-BREAK SPACE}", regex=True)],
    ids=["an empty column", "no-break spaces"],
)
def test_a_template_as_a_spreadsheet_saves_it_is_filled_alike(change, forms, tmp_path):
    tables, expected = forms
    write(tmp_path, **{name: change(table) for name, table in tables.items()})
    assert submit(tmp_path, tmp_path / "s.csv", model="baseline")["visits"].tolist() == expected


def test_a_column_that_has_lost_its_dates_is_named(forms, tmp_path):
    name, table = next(iter(forms[0].items()))
    write(tmp_path, **forms[0] | {name: table.assign(**{table.columns[0]: ""})})
    with pytest.raises(UserError, match=f"{name}.csv.*column '{table.columns[0]}'"):
        submit(tmp_path, model="baseline")


def test_a_test_file_without_the_ids_and_flags_beside_numbered_keys_change_nothing(tmp_path):
    past, future = (steady(dates, site=[1, 2, 3]).eval("open = date.dt.day % 2") for dates in (PAST, AHEAD))
    ids = future["site"].astype(str) + "_" + future["date"].astype(str)
    write(tmp_path, train=past, test=future.drop(columns="visits"), submission=ids.to_frame("Id").assign(visits=0))
    assert submit(tmp_path, model="baseline")["visits"].tolist() == future["visits"].tolist()


def test_a_test_file_may_name_series_by_another_of_the_training_files_columns(tmp_path):
    past, future = (steady(dates, country=PLACES).eval("iso_code = visits + 7") for dates in (PAST, AHEAD))
    test = future[["iso_code", "date"]].assign(id=future.index)
    write(tmp_path, train_data=past, test_data=test, sample_submission=test[["id"]].assign(visits=1))
    assert submit(tmp_path, model="baseline")["visits"].tolist() == future["visits"].tolist()


def test_a_second_training_file_is_read_and_an_entry_is_not(tmp_path):
    past, future = steady(PAST, region=PLACES), steady(AHEAD, region=PLACES)
    is_later = past["date"] > "2023-02-20"
    past["visits"] *= np.where(is_later, 2, 1)
    blank = future[["region", "date"]].assign(prediction=0)
    write(tmp_path, train=past[~is_later], revealed=past[is_later], sample_submission=blank, mine=blank)
    (tmp_path / "contest.toml").write_text('kind = "new"')
    assert submit(tmp_path, model="baseline")["prediction"].tolist() == (2 * future["visits"]).tolist()
    with pytest.raises(UserError, match=r"revealed\.csv"):
        submit(tmp_path, tmp_path / "revealed.csv", model="baseline")

    # Here an entry has the training file's columns.
    write(tmp_path, sample_submission=future.assign(visits=0), mine=future.assign(visits=5))
    (tmp_path / "revealed.csv").rename(tmp_path / "train_2.csv")
    assert submit(tmp_path, model="baseline")["visits"].tolist() == (2 * future["visits"]).tolist()


@pytest.mark.parametrize(("kind", "expected"), [("new", 200), ("total", 0)])
def test_a_series_that_first_appears_in_the_template_is_filled_and_named(kind, expected, tmp_path, caplog):
    future = steady(AHEAD, region=PLACES)
    write(tmp_path, train=steady(PAST, region=PLACES[:3]), sample_submission=future.assign(visits=0), truth=future)
    filled = submit(tmp_path, tmp_path / "s.csv", model="baseline", kind=kind)
    assert filled.groupby("region")["visits"].max().tolist() == [100, 200, 300, expected]
    entries = [shutil.copy(tmp_path / "s.csv", tmp_path / name) for name in ("a.csv", "b.csv")]
    pd.testing.assert_frame_equal(blend(tmp_path, entries, kind=kind), filled)
    assert "no values for Papua New Guinea" in caplog.text
    board = replay(tmp_path, model="baseline", kind=kind, metric="mae", out=tmp_path / "run")
    assert board["mae"].tolist() == [(400 - expected) / 4]


def test_interval_columns_get_their_quantiles(tmp_path):
    past = steady(PAST, region=PLACES)
    past["visits"] = np.random.default_rng(1).poisson(past["visits"])
    rows = steady(AHEAD, region=PLACES)[["region", "date"]]
    write(tmp_path, train=past, sample_submission=rows.assign(lower_90=None, pred=None, upper_90=None))
    by_name = submit(tmp_path, tmp_path / "s.csv", model="baseline")
    assert by_name.eval("lower_90 < pred < upper_90").all()
    levels = rows.merge(pd.DataFrame({"quantile": [0.05, 0.5, 0.95]}), how="cross")
    write(tmp_path, sample_submission=levels.assign(value=0))
    assert submit(tmp_path, model="baseline")["value"].tolist() == by_name.iloc[:, 2:].to_numpy().ravel().tolist()


@pytest.mark.parametrize(
    ("columns", "message"), [(["lower", "upper"], "how wide"), (["pred_a", "pred_b"], "can't tell how the columns")]
)
def test_columns_whose_meaning_is_unclear_are_refused(columns, message, tmp_path):
    blank = steady(AHEAD, region=PLACES)[["region", "date"]].assign(**dict.fromkeys(columns, 0))
    with pytest.raises(UserError, match=message):
        submit(write(tmp_path, train=steady(PAST, region=PLACES), sample_submission=blank), model="baseline")


def test_contest_toml_says_how_to_read_and_under_rmse_the_mean_is_handed_in(tmp_path):
    random, dates = np.random.default_rng(2), pd.date_range(end=PAST[-1], periods=200)
    past = steady(dates, shop=range(30)).assign(visits=lambda rows: random.poisson(0.4, len(rows)), other=3)
    write(tmp_path, train=past, sample_submission=steady(AHEAD, shop=range(30))[["shop", "date"]].assign(pred=0))
    (tmp_path / "contest.toml").write_text('region_column = "shop"\nvalue_column = "visits"\nmetric = "rmse"')
    assert submit(tmp_path)["pred"].mean() == pytest.approx(0.4, rel=0.25)
    assert submit(tmp_path, metric="mae")["pred"].mean() < 0.25


@pytest.fixture
def download(tmp_path):
    """The template starts on 7 March, teams were scored from the 10th, and the training file runs to the 16th."""
    rows = steady(pd.date_range(PAST[0], "2023-03-16"), region=[f"R{number}" for number in range(12)])
    rows["visits"] = np.random.default_rng(0).poisson(rows["visits"])
    blank = rows[rows["date"].between("2023-03-07", AHEAD[-1])].assign(visits=0)
    write(tmp_path, train=rows, sample_submission=blank, private_leaderboard=pd.DataFrame({"score": [0.001, 0.9]}))
    return tmp_path, rows


def ours(board):
    return board[board["ours"]].iloc[0]


def test_a_download_that_runs_past_the_contest_is_entered_and_scored_from_its_round(download):
    folder, rows = download
    for command in (submit, backtest, replay):
        with pytest.raises(UserError, match="origin with `round`"):
            command(folder, model="baseline")
    filled = submit(folder, folder / "s.csv", "2023-03-10", model="baseline")
    assert check(folder, folder / "s.csv").empty
    app(["backtest", str(folder), "--model=baseline", "--round=2023-03-10", f"--out={folder}/b"], standalone_mode=False)
    assert open_run(folder / "b").tables["scores"]["date"].max() < AHEAD[0]

    scored = filled.astype({"date": "datetime64[us]"}).merge(rows, on=["region", "date"]).query("date >= '2023-03-10'")
    rmsle = np.sqrt(np.mean((np.log1p(scored["visits_x"]) - np.log1p(scored["visits_y"])) ** 2))
    (folder / "contest.toml").write_text("round = 2023-03-10")
    assert ours(leaderboard(folder, folder / "s.csv"))[["place", "rmsle"]].tolist() == [2, pytest.approx(rmsle)]

    write(folder, train=rows[rows["date"] < "2023-03-10"])
    pd.testing.assert_frame_equal(submit(folder, model="baseline"), filled)


def test_an_entry_that_saw_a_scored_day_gets_no_place(download):
    folder, rows = download
    write(folder, train=rows[rows["date"] < "2023-03-12"], truth=rows[rows["date"].isin(AHEAD)])
    submit(folder, folder / "late.csv", model="baseline")
    boards = {
        "Go back with --round": replay(folder, model="baseline"),
        "scored days, from 2023-03-10": replay(folder, model="baseline", round="2023-03-11"),
        "true values": leaderboard(folder, folder / "late.csv", round="2023-03-10"),
    }
    for note, board in boards.items():
        assert pd.isna(ours(board)["place"]) and note in ours(board)["note"]
        assert board["place"].dropna().tolist() == [1, 2]
    assert ours(replay(folder, model="baseline", round="2023-03-10"))["place"] == 2

    (folder / "truth.csv").unlink()
    assert "ends before that" in ours(replay(folder, model="baseline", round="2023-03-10"))["note"]


def test_the_teams_entries_show_which_days_they_knew(download):
    folder, rows = download
    (folder / "private_leaderboard.csv").unlink()
    write(folder, truth=rows)
    submit(folder, folder / "entries" / "team.csv", "2023-03-10", model="baseline")
    assert pd.notna(ours(replay(folder, model="baseline", round="2023-03-10"))["place"])
    assert pd.isna(ours(replay(folder, model="baseline", round="2023-03-11"))["place"])


@pytest.mark.parametrize(
    ("day", "message"), [("2022-01-01", "starts after"), ("2024-01-01", "template ends before that")]
)
def test_a_round_outside_the_training_file_is_refused(day, message, download):
    with pytest.raises(UserError, match=message):
        submit(download[0], round=day, model="baseline")


@pytest.mark.parametrize("name", ["zindi-covid", "godaddy", "store-item"])
def test_real_downloads_are_entered_with_no_option(name, shared, tmp_path):
    submit(folder := shared / "downloads" / name, tmp_path / "s.csv", model="baseline")
    written, blank = pd.read_csv(tmp_path / "s.csv"), pd.read_csv(next(folder.glob("[Ss]ample*")))
    assert written.iloc[:, 0].equals(blank.iloc[:, 0]) and list(written) == list(blank)
    assert written.iloc[:, 1].nunique() > 20


def test_kaggles_download_scores_as_the_original_does(shared, tmp_path):
    folder = shutil.copytree(shared / "downloads/kaggle-week-4", tmp_path / "download", copy_function=shutil.copyfile)
    served, original = replay(folder, model="baseline", round="2020-04-15"), shared / "kaggle-week-4"
    assert ours(served)["rmsle"] == pytest.approx(ours(replay(original, model="baseline"))["rmsle"], abs=0.03)


@pytest.mark.parametrize(
    ("names", "rules"),
    [
        (("ca_train", "ca_test", "ca_submission"), ""),
        (("past", "ahead", "form"), '[files]\ntrain = "past.csv"\ntest = "ahead.csv"\ntemplate = "form.csv"'),
    ],
    ids=["sharing a prefix", "named in contest.toml"],
)
def test_files_may_have_other_names(names, rules, tmp_path):
    place = {"Province/State": ["California"], "Country/Region": ["US"], "Lat": [36.1162], "Long": [-119.6816]}
    train = steady(PAST, **place).rename(columns={"visits": "ConfirmedCases"}).assign(Fatalities=4)
    test = steady(AHEAD, **place).drop(columns="visits").assign(ForecastId=range(1, 6))
    blank = test[["ForecastId"]].assign(ConfirmedCases=1, Fatalities=1)
    write(tmp_path, **dict(zip(names, [train, test, blank], strict=True)))
    (tmp_path / "contest.toml").write_text(rules)
    for _ in range(2):  # the entry of the first time is not taken for the template
        filled = submit(tmp_path, tmp_path / "submission.csv", model="baseline", kind="total")
    assert filled.to_numpy().tolist() == [[str(number), 100, 4] for number in range(1, 6)]
    with pytest.raises(UserError, match=names[2]):
        submit(tmp_path, tmp_path / f"{names[2]}.csv", model="baseline", kind="total")


@pytest.mark.parametrize("name", ["absent.csv", "../private.csv"])
def test_contest_toml_names_only_files_in_its_folder(name, template):
    shutil.copy(template / "train.csv", template.parent / "private.csv")
    (template / "contest.toml").write_text(f'[files]\ntrain = "{name}"')
    with pytest.raises(UserError, match="is not a file in the contest's folder"):
        submit(template, model="baseline")


@pytest.mark.parametrize("in_ids", [False, True])
def test_the_templates_keys_define_the_series(in_ids, tmp_path):
    keys = {"site_code": ["C4001", "C4002", "C1004", "C1007"], "product_code": ["AS21126", "AS27000"]}
    rows = steady(pd.date_range("2018-01-01", "2019-09-01", freq="MS"), **keys)
    days = rows.pop("date")
    rows = rows.assign(year=days.dt.year, month=days.dt.month, region="Region " + rows["site_code"].str[1])
    rows["district"] = rows["site_code"].map({"C4001": "Adzope", "C4002": "Akoupe"}).fillna("Yopougon")
    future = rows[days >= "2019-07-01"]
    blank = future[["year", "month", *keys]]
    blank = blank.astype(str).agg(" X ".join, axis=1).to_frame("ID") if in_ids else blank
    write(tmp_path, Train=rows.drop(future.index), SampleSubmission=blank.assign(prediction=0), truth=future)
    filled = submit(tmp_path, tmp_path / "s.csv", model="baseline", run=tmp_path / "run")
    assert filled["prediction"].tolist() == future["visits"].tolist()
    assert set(open_run(tmp_path / "run").tables["forecasts"]["region"]) == set(keys["site_code"])
    assert leaderboard(tmp_path, tmp_path / "s.csv").set_index("model").loc["s", "rmsle"] == 0

import numpy as np
import pandas as pd
import pytest

from pipeline import UserError, backtest, check, forecast, leaderboard, replay, submit
from pipeline.contests import open_contest
from pipeline.settings import Settings


def test_a_submission_is_the_template_with_known_days_and_forecasts(template, tmp_path):
    for scoring_only in ("truth.csv", "entries/oracle.csv"):
        (template / scoring_only).unlink()
    submit(template, tmp_path / "s.csv", model="baseline")
    written, blank, test, train = (
        pd.read_csv(template / name) for name in ("../s.csv", "submission.csv", "test.csv", "train.csv")
    )
    assert list(written.columns) == list(blank.columns)
    assert written["ForecastId"].equals(blank["ForecastId"])
    medians = forecast(train, 5, model="baseline").query("quantile == 0.5 and target == 'cases'")
    expected = pd.concat([train.rename(columns={"cases": "value"}), medians.astype({"date": str})])
    assert written["cases"].tolist() == test.merge(expected, on=["region", "date"])["value"].tolist()
    assert "rmsle" in backtest(template, model="baseline", kind="total")


@pytest.mark.parametrize(
    ("change", "rule", "rows"),
    [
        (lambda s: s[["ForecastId", "cases"]], "columns", ()),
        (lambda s: s[1:], "rows", ()),
        (lambda s: pd.concat([s, s[:1].assign(ForecastId=99)]), "rows", (23,)),
        (lambda s: pd.concat([s, s[:1]]), "repeat", (23,)),
        (lambda s: s.iloc[[1, 0, *range(2, len(s))]], "order", (2, 3)),
        (lambda s: s.assign(cases=s["cases"].mask(s.index == 3)), "value", (5,)),
        (lambda s: s.assign(cases=s["cases"].mask(s.index == 3, -1)), "value", (5,)),
    ],
)
def test_check_names_each_fault(change, rule, rows, template, tmp_path):
    change(pd.read_csv(template / "entries" / "oracle.csv")).to_csv(tmp_path / "s.csv", index=False)
    assert check(template, tmp_path / "s.csv")[["rule", "rows"]].to_numpy().tolist() == [[rule, rows]]


def test_a_round_after_the_training_data_is_told_and_one_after_the_template_is_refused(template, caplog):
    usual = submit(template, model="baseline", round="2021-02-12")
    assert "forecasts start there" not in caplog.text
    pd.testing.assert_frame_equal(submit(template, model="baseline", round="2021-02-16"), usual)
    assert "the training data ends on 2021-02-11, so forecasts start there" in caplog.text
    with pytest.raises(UserError, match="template ends before that, on 2021-02-16"):
        submit(template, model="baseline", round="2021-02-17")


def test_one_target_can_be_backtested_but_not_submitted(template):
    assert open_contest(template, Settings(target="deaths")).rounds()[0].targets == ("deaths",)
    with pytest.raises(UserError, match="needs every target"):
        submit(template, model="baseline", target="deaths")


def test_the_order_of_a_templates_columns_does_not_matter(template, rewrite):
    usual = submit(template, model="baseline")
    rewrite(template / "submission.csv", lambda rows: rows[["deaths", "ForecastId", "cases"]])
    pd.testing.assert_frame_equal(submit(template, model="baseline"), usual[["deaths", "ForecastId", "cases"]])
    assert check(template, template / "entries" / "oracle.csv").empty


def test_regions_that_end_on_different_dates_are_each_forecast_from_their_own(tmp_path):
    weeks = pd.DataFrame({"start": pd.date_range("2001-01-01", periods=330, freq="7D")})
    weeks = weeks.join(weeks["start"].dt.isocalendar().reset_index(drop=True)[["year", "week"]])
    rows = weeks.rename(columns={"week": "weekofyear"}).merge(pd.DataFrame({"city": ["a", "b"]}), how="cross")
    rows = rows.assign(rain=rows.index % 7, cases=np.where(rows["city"] == "a", 20, np.where(rows.index < 140, 9, 70)))
    is_past, keys = rows.index < np.where(rows["city"] == "a", 120, 300), ["city", "year", "weekofyear"]
    rows.loc[is_past, [*keys, "cases"]].to_csv(tmp_path / "x_labels_train.csv", index=False)
    rows.loc[is_past, [*keys, "start", "rain"]].to_csv(tmp_path / "x_features_train.csv", index=False)
    rows.loc[~is_past, [*keys, "start", "rain"]].to_csv(tmp_path / "x_features_test.csv", index=False)
    rows.loc[~is_past, keys].assign(cases=0).to_csv(tmp_path / "submission_format.csv", index=False)
    filled = submit(tmp_path, tmp_path / "s.csv", model="baseline")
    assert filled["cases"].tolist() == rows.loc[~is_past, "cases"].tolist()
    contest = open_contest(tmp_path)
    assert (contest.metric(), contest.dataset.covariates.dated["rain"].known_ahead) == ("mae", True)
    filled.assign(cases=2.5).to_csv(tmp_path / "s.csv", index=False)
    assert "whole number" in check(tmp_path, tmp_path / "s.csv")["message"].item()


def test_dengai_is_filled_with_whole_numbers(shared, tmp_path):
    submit(shared / "dengai", tmp_path / "s.csv", model="baseline")
    written, blank = pd.read_csv(tmp_path / "s.csv"), pd.read_csv(shared / "dengai" / "submission_format.csv")
    pd.testing.assert_frame_equal(written.assign(total_cases=0), blank)
    assert written["total_cases"].dtype == int


@pytest.fixture
def with_quantiles(template, rewrite):
    """In the shape of Kaggle's last week: a row for each id, target and level, and a weight."""
    (template / "entries" / "oracle.csv").unlink()
    rewrite(template / "test.csv", lambda test: test.assign(Target="cases", Weight=np.where(test.index < 7, 3, 1)))
    ids = [f"{number}_{level}" for number in range(21) for level in (0.25, 0.5, 0.75)]
    pd.DataFrame({"ForecastId_Quantile": ids, "TargetValue": [10, 10, 15] * 21}).to_csv(
        template / "submission.csv", index=False
    )
    (template / "contest.toml").write_text('scored_targets = ["cases"]')
    return template


def test_quantiles_may_tie_but_not_fall(with_quantiles, rewrite):
    path = with_quantiles / "submission.csv"
    assert check(with_quantiles, path).empty
    rewrite(path, lambda rows: rows.assign(TargetValue=rows["TargetValue"].mask(rows.index == 0, 12)))
    assert "(Region 01, cases, 2021-02-10)" in check(with_quantiles, path)["message"].item()


def test_quantile_rows_are_scored_by_weighted_pinball_loss(with_quantiles):
    values = submit(with_quantiles, model="baseline")
    truth, test = pd.read_csv(with_quantiles / "truth.csv"), pd.read_csv(with_quantiles / "test.csv")
    miss, levels = (
        truth[["cases"]].to_numpy() - values["TargetValue"].to_numpy().reshape(-1, 3),
        np.array([0.25, 0.5, 0.75]),
    )
    losses = test["Weight"] * np.where(miss > 0, levels * miss, (levels - 1) * miss).mean(axis=1)
    board = leaderboard(with_quantiles, values).query("ours")
    assert board["pinball"].item() == pytest.approx(losses[truth["date"] >= "2021-02-12"].mean())


def test_rmsle_leaves_out_known_days_and_places_among_published_scores(template):
    truth = pd.read_csv(template / "truth.csv").query("date >= '2021-02-12'")[["cases", "deaths"]]
    rmsle = np.sqrt((np.log((truth + 2) / (truth + 1)) ** 2).mean()).mean()
    entry = (template / "entries" / "oracle.csv").rename(template.parent / "mine.csv")
    pd.DataFrame({"rank": [1, 2], "score": [rmsle / 2, rmsle * 2]}).to_csv(template / "private_leaderboard.csv")
    # Nothing in these files says whether the teams were scored on the two known days.
    assert leaderboard(template, entry).query("ours")["place"].isna().all()
    ours = leaderboard(template, entry, round="2021-02-12").set_index("model").loc["mine"]
    assert (ours["place"], ours["rmsle"]) == (2, pytest.approx(rmsle))


def test_daily_medians_carry_no_caveat_about_the_trees_that_shape_intervals(template, tmp_path):
    submit(template, run=tmp_path / "run")
    for board in (leaderboard(template, tmp_path / "run"), replay(template)):
        assert "trees" not in board.query("ours")["note"].item()


def test_daily_quantiles_carry_that_caveat(with_quantiles):
    assert "saw some of these dates" in replay(with_quantiles).query("ours")["note"].item()


def test_a_users_own_submission_csv_is_not_taken_for_the_template(template):
    (template / "submission.csv").rename(template / "sample_submission.csv")
    for _ in range(2):
        submit(template, template / "submission.csv", model="baseline")
    assert check(template, template / "submission.csv").empty


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("test.csv", lambda rows: rows.replace("Region", "Isle", regex=True), "most rows name no series"),
        ("test.csv", lambda rows: rows.replace("2021-02-16", "2201-02-16"), "2201-02-16.*over the limit"),
        ("test.csv", lambda rows: rows.drop(columns="region"), "no column names the region"),
        ("test.csv", lambda rows: rows[1:], "row 2, column 'ForecastId': '0' is not an id"),
        (
            "train.csv",
            lambda rows: rows.assign(deaths=rows["deaths"].mask(rows["region"] == "Region 02")),
            "Region 02, deaths",
        ),
    ],
)
def test_a_template_that_cannot_be_filled_writes_nothing(name, change, message, template, rewrite, tmp_path):
    rewrite(template / name, change)
    with pytest.raises(UserError, match=message):
        submit(template, tmp_path / "s.csv", model="baseline")
    assert not (tmp_path / "s.csv").exists()


def some_places_of(contest, folder):
    """The same files, with one place in fifty."""
    folder.mkdir()
    keys = ["County", "Province_State", "Country_Region"]
    tables = {
        path.name.split(".")[0]: pd.read_csv(path, dtype=str, engine="pyarrow") for path in contest.glob("*.csv*")
    }
    places = tables["test"][keys].drop_duplicates()[::50]
    train, test = (tables[name].merge(places) for name in ("train", "test"))
    blank = tables["submission"]
    blank = blank[blank.iloc[:, 0].str.replace("_.*", "", regex=True).isin(test["ForecastId"])]
    for name, rows in {"train": train, "test": test, "submission": blank}.items():
        rows.to_csv(folder / f"{name}.csv", index=False)
    return folder


@pytest.mark.parametrize("name", [*(f"kaggle-week-{week}" for week in range(1, 6)), "sberbank-2020"])
def test_real_templates_are_filled_exactly(name, shared, tmp_path):
    contest = some_places_of(shared / name, tmp_path / name) if name == "kaggle-week-5" else shared / name
    submit(contest, tmp_path / "s.csv", model="baseline")
    written, blank = pd.read_csv(tmp_path / "s.csv"), pd.read_csv(next(contest.glob("*submission.csv*")))
    assert list(written.columns) == list(blank.columns)
    assert written.iloc[:, 0].equals(blank.iloc[:, 0])
    assert written.iloc[:, -1].ge(0).all()
    assert written.iloc[:, -1].max() > 100

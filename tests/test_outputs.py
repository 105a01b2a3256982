"""An output replaces our own unchanged file, and nobody else's."""

import os
import shutil
from functools import partial

import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from pipeline import Ensemble, UserError, forecast, load_settings, open_run, simulate_outbreak
from pipeline.storage.runs import save_report, stored_settings
from pipeline.storage.writes import spreadsheet_bytes, write_outputs

COUNTS = simulate_outbreak(regions=2, days=28)
run_forecast = partial(forecast, horizon=2, model="baseline", target="cases", jobs=1)


def lags(signals):
    return {"level": signals.level}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def test_our_own_unchanged_output_is_replaced_without_a_word(tmp_path, caplog):
    for content in (b"first", b"second"):
        write_outputs({tmp_path / "f.csv": content})
    assert contents(tmp_path) == {"f.csv": b"second"} and not caplog.text
    assert len(list(tmp_path.iterdir())) == 1


def test_a_users_file_and_their_edits_are_set_aside_and_named(tmp_path, caplog):
    (out := tmp_path / "f.csv.gz").write_bytes(b"mine")
    write_outputs({out: b"first"})
    out.write_bytes(b"first, edited")
    write_outputs({out: b"second"})
    write_outputs({out: b"third"})
    assert contents(tmp_path) == {"f.csv.gz": b"third", "f.kept-1.csv.gz": b"mine", "f.kept-2.csv.gz": b"first, edited"}
    assert "f.kept-1.csv.gz" in caplog.text and "f.kept-2.csv.gz" in caplog.text


def test_an_unrecorded_file_with_the_same_contents_needs_no_copy(tmp_path):
    (tmp_path / "f.csv").write_bytes(b"same")
    write_outputs({tmp_path / "f.csv": b"same"})
    assert contents(tmp_path) == {"f.csv": b"same"}


def test_a_copy_can_be_kept_outside_a_hubs_folder(tmp_path):
    (hub := tmp_path / "hub").mkdir()
    (hub / "f.csv").write_bytes(b"merged")
    write_outputs({hub / "f.csv": b"new"}, keep_in=tmp_path / "kept")
    assert (contents(hub), contents(tmp_path / "kept")) == ({"f.csv": b"new"}, {"f.kept-1.csv": b"merged"})


def test_a_failed_write_leaves_the_users_file_in_its_place(tmp_path):
    (tmp_path / "f.csv").write_bytes(b"mine")
    with pytest.raises(UserError, match="could not be written"):
        write_outputs({tmp_path / "f.csv": b"new", tmp_path / "f.csv" / "inside": b"new"})
    assert contents(tmp_path) == {"f.csv": b"mine"}


@pytest.mark.parametrize("moved", [False, True])
def test_a_rerun_clears_its_folder_of_the_old_run_but_keeps_edits_and_other_files(moved, tmp_path):
    run_forecast(COUNTS, run=(run := tmp_path / "run"), exceeds=5)
    save_report(run, b"a page")
    run = shutil.move(run, tmp_path / "moved") if moved else run
    (run / "exceedance.csv").write_bytes(b"edited")
    (run / "standings.csv").write_bytes(b"mine")
    run_forecast(COUNTS.assign(cases=COUNTS["cases"] * 2), run=run)

    left = {name: content for name, content in contents(run).items() if name.split(".")[0] not in open_run(run).tables}
    del left["run.json"]
    unproven = {"report.kept-1.html": b"a page"} if moved else {}
    assert left == {"exceedance.kept-1.csv": b"edited", "standings.csv": b"mine"} | unproven
    assert len(list(run.glob("*.kept-*"))) == 1 + moved


def test_a_signed_number_keeps_its_spelling_in_csv_and_a_formula_does_not():
    ids = pd.DataFrame({"region": ["-99", "+1.5", "-99+A1", "=1", "@x", "-", None], "value": 1})
    assert spreadsheet_bytes(ids).decode().split()[1:] == [
        "-99,1",
        "+1.5,1",
        "'-99+A1,1",
        "'=1,1",
        "'@x,1",
        "'-,1",
        ",1",
    ]


def test_a_spreadsheet_without_formulas_is_what_pandas_would_write():
    columns = {
        'a "name", long': ["a,b", 'say "x"', "two\nlines", "", None, "é"],
        "date": pd.to_datetime(["2024-01-06", None] * 3),
        "value": [0.0, 1e-7, 1e22, -2.5, None, 0.1 + 0.2],
        "place": pd.array([1, None, 3] * 2, "Int64"),
        "ours": [True, False] * 3,
        "model": pd.Categorical(["x", None, "y,z"] * 2),
    }
    for table in (pd.DataFrame(columns), pd.DataFrame(columns)[:0]):
        assert spreadsheet_bytes(table).decode() == table.to_csv(index=False, lineterminator="\n")


def test_the_record_holds_the_settings_that_each_model_ran_with(tmp_path):
    mine = Ensemble(ensemble={"weekly_damping": 0.55}, booster=Ridge(alpha=3), extra_features=[lags], name="mine")
    run_forecast(COUNTS, model=mine, quantiles=[0.5], run=tmp_path)
    record = open_run(tmp_path).record
    own = record["model_settings"]["mine"]
    assert record["settings"]["ensemble"]["weekly_damping"] == own["ensemble"]["weekly_damping"] == 0.55
    assert own["arguments"]["booster"]["alpha"] == 3 and own["arguments"]["extra_features"] == ["lags"]
    assert "ensemble" not in stored_settings(load_settings(), [mine, Ensemble()])


def test_a_rerun_keeps_a_files_permissions_and_leaves_a_read_only_one_alone(tmp_path):
    write_outputs({(out := tmp_path / "f.csv"): b"first"})
    out.chmod(0o600)
    write_outputs({out: b"second"})
    assert out.stat().st_mode & 0o777 == 0o600
    out.chmod(0o400)
    for write in (partial(write_outputs, {out: b"third"}), partial(run_forecast, COUNTS, out=out)):
        with pytest.raises(UserError, match="read-only"):
            write()
    assert contents(tmp_path) == {"f.csv": b"second"}


def test_an_output_is_written_through_a_link_but_not_one_in_a_run_folder(tmp_path):
    (link := tmp_path / "latest.csv").symlink_to("f.csv")
    for horizon in (1, 2):
        table = run_forecast(COUNTS, horizon=horizon, out=link, run=tmp_path / "run")
    assert link.is_symlink() and len(pd.read_csv(tmp_path / "f.csv")) == len(table)
    (tmp_path / "run" / "report.html").symlink_to(tmp_path / "f.csv")
    save_report(tmp_path / "run", b"a page")
    assert len(pd.read_csv(tmp_path / "f.csv")) == len(table) and not list(tmp_path.glob("*.kept-*"))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("name", ["pipe.csv", "link.csv"])
def test_only_a_regular_file_is_ever_replaced(name, tmp_path):
    os.mkfifo(tmp_path / "pipe.csv")
    (tmp_path / "link.csv").symlink_to("pipe.csv")
    out = tmp_path / name
    for write in (partial(write_outputs, {out: b"rows"}), partial(run_forecast, COUNTS, out=out)):
        with pytest.raises(UserError, match="device, pipe or socket"):
            write()
    assert out.is_fifo() and len(list(tmp_path.iterdir())) == 2

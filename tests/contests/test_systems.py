"""What macOS and Windows do otherwise, imitated here, and the help's layout."""

import ntpath
import re
import tomllib

import pandas as pd
import pytest

from pipeline import load_settings, open_run, write_simulated_contest
from pipeline.cli import app
from pipeline.evaluation.tuning.files import write_config


@pytest.mark.parametrize(
    ("said", "fix"),
    [
        ("dlopen(lib_lightgbm.dylib, 0x0006): Library not loaded: @rpath/libomp.dylib", "brew install libomp"),
        ("libgomp.so.1: cannot open shared object file: No such file or directory", "apt install libgomp1"),
    ],
)
def test_without_openmp_the_message_says_what_to_install(said, fix, cli_process, outbreak, tmp_path):
    (tmp_path / "lightgbm.py").write_text(f"raise OSError({said!r})")
    outbreak.to_csv(tmp_path / "counts.csv", index=False)
    done = cli_process("forecast", "counts.csv", "--horizon", 1, "--model", "lightgbm", "--out", "f.csv")
    assert done.stderr.endswith(f"Error: LightGBM needs OpenMP. Install it with: {fix}\n")


def test_files_on_another_drive_are_named_in_full(hub, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.path.relpath", lambda path, start: ntpath.relpath(f"D:{path}", f"C:{start}"))
    app(["submit", "hub", "--round=2024-04-10", "--model=baseline", "--out=out", "--run=run"], standalone_mode=False)
    (entry,) = tmp_path.glob("out/model-output/*/*")
    assert open_run("run").record["outputs"] == [str(entry)]
    assert capsys.readouterr().out.startswith(f"{entry}: ")
    write_config(load_settings(history=entry), [], config := tmp_path / "tuned.toml")
    assert tomllib.loads(config.read_text())["history"] == [str(entry)]


def test_output_to_a_file_is_utf8_whatever_the_code_page(cli_process, tmp_path, monkeypatch):
    contest = write_simulated_contest(tmp_path / "contest", regions=2, days=30)
    pd.read_csv(contest / "sample_submission.csv").to_csv(tmp_path / "Łódź.csv", index=False)
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    assert cli_process("check", contest, "Łódź.csv").stdout == "Łódź.csv: accepted\n"


def test_submits_help_groups_its_options(cli):
    _, *parts = re.split(r"^(\w.*):\n", cli("submit", "--help").stdout, flags=re.MULTILINE)
    groups = {
        title: re.findall(r"^  (--[\w-]+)", text, re.MULTILINE) for title, text in zip(*[iter(parts)] * 2, strict=True)
    }
    assert list(groups) == ["Arguments", "Options", "The model", "Reading the data (seldom needed)"]
    assert {"--out", "--round", "--live", "--config", "--target"} < set(groups["Options"])
    assert {"--model", "--history"} < set(groups["The model"])
    assert "--date-column" in groups["Reading the data (seldom needed)"]

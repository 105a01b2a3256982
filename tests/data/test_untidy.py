"""Every kind of file, saved in every way that people save one, reads as the clean file does."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline import UserError, forecast, load_panel
from pipeline.contests import open_contest
from pipeline.data.dataset import load_dataset
from pipeline.data.reading.table import Table
from pipeline.forecasting.overrides import read_overrides
from pipeline.settings import Settings

REGIONS = ["Côte d'Ivoire", "Korea, South", "São Tomé", "Québec"]


def rows(start, days, **columns):
    keys = pd.MultiIndex.from_product([pd.date_range(start, periods=days), REGIONS], names=["date", "region"])
    return keys.to_frame(index=False).assign(
        **{name: first + 25 * np.arange(len(keys)) for name, first in columns.items()}
    )


CLEAN = {
    "train": rows("2021-03-01", 16, cases=700),
    "mobility": rows("2021-03-01", 16, mobility=980.25),
    "sample_submission": rows("2021-03-17", 2, cases=900),
    "rival": rows("2021-03-17", 2, cases=2300.5),
    "overrides": rows("2021-03-17", 1, value=5000.5).assign(action="cap"),
}


def csv(frame, **options):
    return frame.to_csv(**{"index": False} | options)


def with_numbers(frame, spell):
    return frame.assign(**{name: frame[name].map(spell) for name in frame.select_dtypes("number")})


def workbook(frame, **options):
    frame.to_excel(buffer := io.BytesIO(), index=False, **options)
    return buffer.getvalue()


SPELLINGS = {
    "semicolons and decimal commas.csv": lambda f: csv(f, sep=";", decimal=",", date_format="%d.%m.%Y"),
    "thousands commas.csv": lambda f: csv(with_numbers(f, "{:,}".format)),
    "thousands spaces.csv": lambda f: csv(with_numbers(f, lambda n: f"{n:,}".replace(",", "\u00a0"))),
    "workbook.xlsx": lambda f: workbook(f, startrow=2, startcol=1),
    "byte-order mark and CRLF.csv": lambda f: csv(f, lineterminator="\r\n").encode("utf-8-sig"),
    "Windows-1252.csv": lambda f: csv(f).encode("cp1252"),
    "UTF-16 with tabs.tsv": lambda f: csv(f, sep="\t").encode("utf-16"),
    "American dates.csv": lambda f: csv(f, date_format="%m/%d/%y 12:00 AM"),
    "named months.csv": lambda f: csv(f, date_format="%d%b%Y"),
    "header case and spaces.csv": lambda f: csv(f.rename(columns=lambda name: f" {name.upper()} ")),
    "title.csv": lambda f: "Daily counts, by region, March 2021, final, revised\n\n" + csv(f),
    "footer.csv": lambda f: "sep=,\n" + csv(f) + "Total,,123\n\nSource: a ministry\n",
    "blank rows.csv": lambda f: csv(f).replace("\n", "\n,,\n\n"),
    "unsorted with an index.csv": lambda f: csv(f.sample(frac=1, random_state=0), index=True),
    "gzipped.csv.gz": lambda f: gzip.compress(csv(f).encode()),
    "title and decimal commas.csv": lambda f: "Counts\nfinal, revised\n\n" + csv(f, sep=";", decimal=","),
    "typed.parquet": lambda f: f.to_parquet(),
}


def everything_read(folder, ending, spell):
    (folder / "contest").mkdir(parents=True)
    paths = {name: folder / "contest" / f"{name}.{ending}" for name in CLEAN}
    for name, frame in CLEAN.items():
        content = spell(frame)
        paths[name].write_bytes(content.encode() if isinstance(content, str) else content)
    chosen = Settings(covariates=paths["mobility"], overrides=paths["overrides"])
    contest = open_contest(folder / "contest", chosen)
    archive, (mobility,) = contest.dataset.archive, contest.dataset.covariates.dated.values()
    edits = read_overrides(chosen, contest.dataset)
    return {
        "counts": sorted(archive.rows[["date", "region", "value"]].to_numpy().tolist()),
        "covariates": mobility.values(archive.regions, pd.date_range("2021-03-01", periods=16), 1).tolist(),
        "template": sorted(contest.form.cells[["date", "region"]].to_numpy().tolist()),
        "entry": sorted(contest.read_entry(paths["rival"])[["date", "region", "value"]].to_numpy().tolist()),
        "overrides": sorted([edit.date, edit.region, edit.value] for edit in edits),
    }


@pytest.mark.parametrize("name", SPELLINGS)
def test_untidy_files_read_as_clean_ones(name, tmp_path):
    def listed(table, *columns):
        return sorted(CLEAN[table][["date", "region", *columns]].to_numpy().tolist())

    assert everything_read(tmp_path, name.split(".", 1)[1], SPELLINGS[name]) == {
        "counts": listed("train", "cases"),
        "covariates": CLEAN["mobility"].pivot(index="region", columns="date").to_numpy().tolist(),
        "template": listed("sample_submission"),
        "entry": listed("rival", "cases"),
        "overrides": listed("overrides", "value"),
    }


def test_an_arrow_file_reads_as_its_frame(tmp_path):
    CLEAN["train"].to_feather(tmp_path / "counts.arrow")
    assert load_panel(tmp_path / "counts.arrow").fingerprint == load_panel(CLEAN["train"]).fingerprint


def test_cyrillic_in_a_windows_encoding(tmp_path, caplog):
    names = ["Москва", "Тверская область", "Республика Алтай", "Санкт-Петербург"]
    counts = CLEAN["train"].replace(dict(zip(REGIONS, names, strict=True)))
    counts.to_csv(tmp_path / "counts.csv", sep=";", encoding="cp1251", index=False)
    assert list(load_panel(tmp_path / "counts.csv").regions) == sorted(names)
    assert "read as Windows-1251" in caplog.text


@pytest.mark.parametrize("name", ["Łódź", "ÅÄÖ", "東京"])
def test_utf8_is_never_taken_for_a_windows_encoding(name, tmp_path):
    CLEAN["train"][::4].assign(region=name).to_csv(tmp_path / "counts.csv", index=False)
    assert list(load_panel(tmp_path / "counts.csv").regions) == [name]


@given(
    st.text(st.characters(min_codepoint=0xC0, categories=["L"]), min_size=1, max_size=4), st.sampled_from([0, 30_000])
)
def test_any_utf8_name_survives_however_late_in_the_file(tmp_path_factory, name, rows_before):
    path = tmp_path_factory.mktemp("utf8") / "names.csv"
    path.write_text("region,beds\n" + "Ohio,100\n" * rows_before + f"{name},5\n", encoding="utf-8")
    assert Table.read(path).text("region")[-1] == name


@pytest.mark.parametrize("last", ["Ohio,flat,", "Ohio,scale,2"])
def test_a_blank_row_under_the_header_does_not_make_it_a_title(last, saved):
    assert Table.read(saved(f"region,action,value\n\nAlaska,model,arima\n{last}")).columns[0] == "region"


@settings(max_examples=8)
@given(st.permutations(range(len(CLEAN["train"]))), st.permutations(["date", "region", "cases"]))
def test_no_order_of_rows_regions_or_columns_changes_what_a_model_sees(order, columns):
    def seen(counts, mobility):
        return load_panel(counts, covariates=mobility, history=counts).fingerprint

    counts, mobility = CLEAN["train"], CLEAN["mobility"]
    assert seen(counts.loc[order, columns], mobility.loc[order[::-1]]) == seen(counts, mobility)


def test_row_order_changes_no_forecast(outbreak):
    pd.testing.assert_frame_equal(
        forecast(outbreak.sample(frac=1, random_state=1), 3, model="baseline"), forecast(outbreak, 3, model="baseline")
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "no table found"),
        ("a.csv", b"date,cases\n", "no table found"),
        ("a.csv", b"date,cases\n2021-01-01,950\n2021-01-02,1,234\n2021-01-03,990\n", "row 3: more cells"),
        ("a.csv", b"date,cases,cases\n2021-01-01,1,2\n", "more than one column is named cases"),
        ("a.csv", b"date,cases\n2021-02-28,1\n2021-02-30,2\n", "row 3, column 'date': '2021-02-30' is not a date"),
        ("a.csv", b"date,region,cases\n2021-01-01,A,1\n2021-01-02,,2\n", "row 3, column 'region'"),
        ("a.csv.gz", gzip.compress(b"date,cases\n" * 99, mtime=0)[:-9], "cannot be read"),
        ("a.csv", b"date,place,cases\n" + b"2021-01-01,Kent,1\n" * 30 + b"2021-01-02,Kent\0,2\n", "cannot be read"),
        ("a.parquet", b"date,cases", "cannot be read"),
        ("a.xlsx", b"date,cases", "cannot be read"),
        ("a.xls", b"", "save this workbook as .xlsx"),
    ],
)
def test_a_broken_file_gets_a_message(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        load_panel(tmp_path / name)


@given(st.lists(st.tuples(st.integers(0, 200), st.integers(0, 9), st.binary(max_size=3)), min_size=1, max_size=3))
def test_damage_never_ends_in_a_traceback(tmp_path_factory, changes):
    content, path = bytearray(csv(CLEAN["train"][:12]).encode()), tmp_path_factory.mktemp("damaged") / "counts.csv"
    for at, length, replacement in changes:
        content[at : at + length] = replacement
    path.write_bytes(content)
    try:
        assert len(load_dataset(path, Settings()).archive.rows)
    except UserError as error:
        assert "counts.csv" in str(error)

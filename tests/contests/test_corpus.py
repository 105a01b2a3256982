"""Building the corpus, from one small made-up repository that git takes for every source."""

import subprocess
from zipfile import ZipFile

import pandas as pd
import pytest

from pipeline.boards import archives, corpus, hubs, tables
from pipeline.boards.git import Git, Source
from pipeline.boards.jhu import SERIES
from pipeline.cli import app

SOURCES = {
    archives: "IDOBE JAPAN",
    corpus: "RESPINOW CONSULTATIONS OWID OPENDENGUE CHAP NHSN JHU_HISTORY",
    hubs: "ILINET",
    tables: "DENGUE",
}
JHU_DAYS = "7/4/20,7/5/20,7/11/20,7/18/20"
TEXTS = {
    "raw_data/outbreaks_disease_location.csv": """disease,location,event,start_date,0,1,2,3,4,5,6
MEASLES [RUBEOLA],A,CASES,1930-01-04,3,3,3,3,3,4.5,6
MEASLES [RUBEOLA],A,CASES,1930-02-15,5,7,,,,,
MEASLES [RUBEOLA],A,DEATHS,1931-01-03,1,2,,,,,
RUBELLA,A,CASES,1970-01-03,0,0,0,0,0,2,2
RUBELLA,A,CASES,1971-01-02,2,2,2,,,,
POLIOMYELITIS,A,CASES,1951-09-22,1,2,3,,,,
POLIOMYELITIS,A,CASES,1953-03-28,4,5,,,,,
COVID-19,A,CASES,2023-02-25,1,2,3,,,,""",
    "data/survstat/rsv/latest_data-survstat-rsv.csv": """date,location,age_group,value
2025-08-31,DE,00+,9
2025-08-31,DE,80+,4
2025-08-31,DE-A,00+,3
2025-08-31,DE-A,80+,1
2025-09-07,DE-A,00+,2""",
    "ARE-Konsultationsinzidenz.tsv": "Kalenderwoche\tBundesland\tAltersgruppe\tARE_Konsultationsinzidenz\n"
    "2020-W53\tA\t00+\t700",
    "data-raw/influenza-ilinet/ilinet_state.csv": """region,week_start,unweighted_ili
A,2023-08-13,0
A,2023-08-20,1.5
A,2023-08-27,2""",
    "datasets/nhsn_weekly_jurisdiction/nhsn_2024-11-22.csv": """\
weekendingdate,jurisdiction,totalconfc19newadm,totalconfflunewadm
2023-08-26,A,5,6
2023-08-26,USA,50,60
2023-09-02,A,7,8""",
    "weekly-hospital-admissions-covid.csv": "Entity,Code,Day,Admissions\nA,,2021-01-02,1\nA,,2021-01-03,2",
    "current-covid-patients-hospital.csv": "Entity,Code,Day,Patients\nA,,2021-01-04,30",
    **{
        f"{SERIES}/time_series_covid19_{name}_{scope}.csv": f"{key},{JHU_DAYS}\nA,1,2,{total},3\nA,1,1,2,2"
        for name, total in [("confirmed", 10), ("deaths", 4)]
        for scope, key in [("global", "Country/Region"), ("US", "Province_State")]
    },
    "example_data/nicaragua_weekly_data.csv": "time_period,location,disease_cases\n2010-01-04/2010-01-10,A,7",
}
OPENDENGUE = """adm_0_name,full_name,S_res,T_res,calendar_end_date,dengue_total
VIET NAM,A,Admin1,Month,2007-06-30,8
VIET NAM,A,Admin1,Month,2007-07-31,9
VIET NAM,Quiet,Admin1,Month,2007-06-30,1
FIJI,Few rows,Admin0,Week,2010-01-09,5
PERU,A,Admin0,Week,2010-01-09,5
PERU,A,Admin0,Week,2010-01-16,5"""
EXPECTED = {
    "chap/dengue nicaragua": {"2010-01-09": 7},
    "ilinet/percent of visits": {"2023-08-26": 1.5},
    "infodengue/brazil": {"2014-06-28": 3},
    "japan/influenza": {"2022-12-31": 2, "2023-01-07": 4, "2023-01-14": 5},
    "jhu/cases in outbreaks": {"2023-02-25": 1, "2023-03-04": 2},
    "jhu/confirmed global": {"2020-07-11": 10},
    "jhu/confirmed us": {"2020-07-11": 10},
    "jhu/deaths global": {"2020-07-11": 4},
    "jhu/deaths us": {"2020-07-11": 4},
    "nhsn/covid admissions": {"2023-08-26": 5},
    "nhsn/flu admissions": {"2023-08-26": 6},
    "opendengue/viet nam monthly admin1": {"2007-06-30": 8},
    "owid/covid admissions": {"2021-01-02": 2},
    "owid/covid patients": {"2021-01-09": 30},
    "rki/consultations by state": {"2021-01-02": 700},
    "survstat/rsv by age": {"2025-08-30": 4},
    "survstat/rsv by state": {"2025-08-30": 3},
    "tycho/measles": {"1930-01-04": 3, "1930-02-15": 5, "1930-02-22": 7},
    "tycho/poliomyelitis": {"1951-09-22": 1, "1951-09-29": 2, "1953-04-04": 5},
}


@pytest.fixture
def git(local_git, tmp_path, monkeypatch):
    repository = tmp_path / "host" / "some" / "data"

    def place(name):
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        return repository / name

    for name, text in TEXTS.items():
        place(name).write_text(text)
    with ZipFile(place("assets/Temporal_extract_WPRO_V1_3.zip"), "w") as archive:
        archive.writestr("extract.csv", OPENDENGUE)
    sundays = ["2022-12-25", "2023-01-01", "2023-01-08", "2023-01-15", "2023-08-27", "2023-09-03"]
    japan = pd.DataFrame({"date": sundays, "week": [51, 52, 1, 2, 34, 35], "count": [98, 100, 4, 9, 20, 21]})
    japan = japan.assign(disease="Influenza(excld. others)", prefecture="A")
    japan.to_parquet(place("src/jp_idwr_db/data/sentinel.parquet"))
    brazil = pd.DataFrame({"date": ["2014-06-22", "2014-06-22", "2014-06-29"], "uf": "A", "casos": [1, 2, 4]})
    brazil.to_parquet(place("data/3_primary/complete_dataset.parquet"))
    for arguments in ("init", "add .", "commit -m data", "rev-parse HEAD"):
        said = subprocess.run(["git", "-C", repository, *arguments.split()], capture_output=True, check=True)
    source = Source("some/data", said.stdout.decode().strip(), "Some counts")
    for module, names in SOURCES.items():
        for name in names.split():
            monkeypatch.setattr(module, name, source)
    monkeypatch.setattr(corpus, "FEWEST_DENGUE_ROWS", 2)
    return Git(tmp_path / "clones", 60)


def test_each_source_is_dated_and_cut_and_what_boards_score_is_left_out(git, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(corpus, "FEWEST_VALUES", 1)
    app(["fetch", "corpus", "--out", str(out := tmp_path / "corpus")], standalone_mode=False)
    assert f"weekahead pretrain {out} --out FILE" in capsys.readouterr().out
    assert "Some counts" in (out / "SOURCES.md").read_text()
    series = pd.read_parquet(out / "series.parquet").astype({"date": str})
    assert list(series) == ["panel", "region", "date", "value"]
    assert set(series["region"]) == {"A", "DE-A", "80+"}
    found = {panel: rows.set_index("date")["value"].to_dict() for panel, rows in series.groupby("panel")}
    assert list(found.pop("tycho/rubella").values()) == [0] * 5 + [2] * 5  # neither zeros nor a broken run were filled
    assert found == EXPECTED
    lines = (out / "panels.csv").read_text().splitlines()
    assert lines[0] == "panel,kind,cadence,series,first,last,values"
    assert "tycho/measles,new,weekly,1,1930-01-04,1930-02-22,3" in lines
    assert [line.rsplit(",", 4)[0] for line in lines[1:] if ",new,weekly," not in line] == [
        "ilinet/percent of visits,share,weekly",
        "opendengue/viet nam monthly admin1,new,monthly",
        "owid/covid patients,level,weekly",
        "rki/consultations by state,rate,weekly",
    ]


def test_a_series_is_long_enough_only_by_what_is_kept(git, monkeypatch):
    monkeypatch.setattr(corpus, "FEWEST_VALUES", 4)
    assert dict(corpus.corpus(git))["panels.csv"]["panel"].tolist() == ["tycho/rubella"]


@pytest.mark.parametrize(
    ("board", "panel"),
    [
        ("polio-us", "tycho/poliomyelitis"),
        ("dengue-vietnam", "opendengue/viet nam monthly admin1"),
        ("dengue-san-juan", "opendengue/puerto rico weekly admin0"),
        ("dengue-iquitos", "opendengue/peru weekly admin0"),
        ("influenza-germany", "survstat/influenza by state"),
    ],
)
def test_no_date_that_an_archive_board_scores_is_kept(board, panel, monkeypatch):
    archive = archives.RECIPES[f"archives/{board}"]
    last = pd.date_range(archive.last, periods=archives.HORIZON, freq=archive.step)[-1]
    rows = pd.DataFrame({"region": "A", "date": pd.date_range(archive.first, last, freq=archive.step), "value": 1})
    monkeypatch.setattr(corpus, "FEWEST_VALUES", 1)
    monkeypatch.setattr(corpus, "READERS", [lambda git: [(panel, rows), ("other", rows)]])
    assert dict(corpus.corpus(None))["panels.csv"]["panel"].tolist() == ["other"]

"""`fetch`, against a local server that gives Delphi's documented replies."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pandas as pd
import pytest

from pipeline import UserError, fetch, forecast

HEADER = "signal,report_time,geo_type,geo_value,fill_method,reference_time,value,age_group\n"
WEEKS = pd.date_range("2024-10-05", periods=12, freq="7D")


def archive(query):
    """Changes only: each week's first report at a UTC time, a correction that evening, and a revision by date."""
    lines = []
    for signal in query["signal"].split(","):
        for place in {"state": ["ca", "wy", "nyc"], "nation": ["us"]}[query["geo_type"]]:
            for week in WEEKS:
                first, later = ((week + pd.Timedelta(days=days)).date() for days in (4, 11))
                for time, value in {f"{first}T22:00:00Z": 40, f"{first}T13:00:00Z": 1, later: 50}.items():
                    key = f"{signal},{time},{query['geo_type']},{place}"
                    lines.append(f"{key},source,{week.date()},{value * (place != 'wy')},all\n")
                    lines.append(f"{key},source,{week.date()},7,0-4\n{key},fill_zero,{week.date()},0,all\n")
    return 200, {}, HEADER + "".join(lines)


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("DELPHI_EPIDATA_KEY", raising=False)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append((urlsplit(self.path).path, query := dict(parse_qsl(urlsplit(self.path).query))))
            if (reply := server.reply(query)) is None:
                return server.finished.wait()
            self.send_response(reply[0])
            for header in ({"Content-Type": "text/csv"} | reply[1]).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply[2].encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.reply, server.finished = [], archive, threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/epidata/v5/"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.finished.set()
        server.shutdown()


def test_admissions_come_with_their_releases_and_can_be_forecast(service, tmp_path):
    rows = fetch("nhsn", tmp_path / "nhsn.csv", url=service.url)
    asked = [(path, query["source"], query["geo_type"]) for path, query in service.asked]
    assert asked == [("/epidata/v5/archive/", "nhsn", "state"), ("/epidata/v5/archive/", "nhsn", "nation")]
    assert set(rows["region"]) == {"CA", "WY", "US"}
    week = rows.query("region == 'CA' and target == 'wk inc flu hosp' and date < '2024-10-06'")
    assert dict(zip(week["as_of"].astype(str), week["value"], strict=True)) == {"2024-10-09": 40, "2024-10-16": 50}
    starts = rows.groupby("target")["date"].min().astype(str)
    assert (starts["wk inc covid hosp"], starts["wk inc rsv hosp"]) == ("2024-10-05", "2024-11-02")
    table = forecast(tmp_path / "nhsn.csv", 1, as_of="2024-12-12", model="baseline", target="wk inc flu hosp")
    assert table.query("region == 'CA' and quantile == 0.5")["value"].item() == pytest.approx(45, abs=5.1)


def test_visits_are_proportions_and_wyomings_zeros_are_missing(service):
    rows = fetch("nssp", target="flu", url=service.url)
    assert service.asked[0][1]["signal"] == "pct_ed_visits_influenza"
    assert (set(rows["value"]), set(rows["region"])) == ({0.4, 0.5}, {"CA", "US"})


def test_a_single_release_is_a_plain_table(service):
    service.reply = lambda query: (200, {}, HEADER + "ili,2026-10-02,state,ca,source,2011-01-01,2.5,all\n")
    assert list(fetch("ilinet", url=service.url)) == ["date", "region", "target", "value"]


@pytest.fixture
def waits(monkeypatch):
    monkeypatch.setattr("time.sleep", (seconds := []).append)
    return seconds


@pytest.mark.parametrize(("told", "waited"), [("17", 17), ("3600", 60)])
def test_it_waits_as_it_is_told_to_for_up_to_a_minute(told, waited, service, waits):
    service.reply = lambda query: archive(query) if waits else (429, {"Retry-After": told}, "")
    assert len(fetch("ilinet", url=service.url))
    assert waits == [waited]


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((200, {}, ""), "was empty"),
        ((200, {}, HEADER), "was empty"),
        ((200, {}, "<html>Sign in to this network</html>\n"), "not the table"),
        ((200, {"Content-Length": "9999"}, HEADER), "whole reply"),
        ((429, {"Retry-After": "3600"}, ""), "DELPHI_EPIDATA_KEY"),
        ((500, {}, ""), "refused the request: 500"),
        (None, "silent for 0.2 seconds"),
    ],
)
def test_a_failure_is_named_and_keeps_the_old_file(reply, message, service, waits, tmp_path):
    (out := tmp_path / "nhsn.csv").write_text("last week's")
    service.reply = lambda query: reply
    with pytest.raises(UserError, match=message):
        fetch("nhsn", out, url=service.url, timeout=0.2 if reply is None else 60)
    assert out.read_text() == "last week's"


def test_offline(service):
    service.shutdown()
    service.server_close()
    with pytest.raises(UserError, match="Could not reach"):
        fetch("nhsn", url=service.url)


@pytest.mark.parametrize("status", [502, 503, 504])
def test_a_gateways_fault_is_tried_again(status, service, waits):
    service.reply = lambda query: archive(query) if len(service.asked) > 2 else (status, {}, "")
    assert set(fetch("ilinet", url=service.url)["region"]) == {"CA", "WY", "US"}


def test_new_york_goes_on_after_the_city_stops_and_any_other_stop_is_named(service, caplog):
    weeks = pd.date_range("2025-09-20", periods=12, freq="7D").astype(str)
    reports = {"ny": (weeks[:2], 2), "nyc": (weeks[:2], 3), "ny_minus_nyc": (weeks, 1), "vi": (weeks[:1], 5)}
    lines = [
        f"ili,2026-01-02,state,{at},source,{week},{value},all\n" for at, (own, value) in reports.items() for week in own
    ]
    service.reply = lambda query: (200, {}, HEADER + "".join(lines))
    rows = fetch("ilinet", url=service.url)
    assert rows.groupby("region")["value"].agg(list).to_dict() == {"NY": [2, 2, *[1] * 10], "VI": [5]}
    assert "From 2025-10-04, NY is" in caplog.text and "stops early for VI (2025-09-20)." in caplog.text

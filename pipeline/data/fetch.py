"""Gets CDC's weekly surveillance series from Delphi's Epidata service."""

import warnings
from dataclasses import dataclass
from functools import partial

import pandas as pd
import requests
from epidatpy import EpiDataContext
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from pipeline.messages import UserError, log, some

SERVICE = "https://delphi.cmu.edu/epidata/v5/"
RATE_LIMITED = 429
RETRY = Retry(
    3,
    connect=0,
    read=False,
    status_forcelist=[RATE_LIMITED, 502, 503, 504],
    backoff_factor=15,
    retry_after_max=60,
    raise_on_status=False,
)
"""Waits out the service's limit on anonymous requests, which it counts by the minute, or a gateway's fault."""
SECONDS_TO_CONNECT = 10
LONGEST_PAUSE = pd.Timedelta(weeks=8)
COLUMNS = ["signal", "report_time", "geo_value", "reference_time", "value"]
DISEASES = ("flu", "covid", "rsv")
RSV_COUNTED_FROM = "2024-11-01"
"""Until hospitals had to report RSV, its admissions were undercounted about a hundredfold."""


@dataclass(frozen=True)
class Source:
    name: str
    targets: dict[str, str]
    """By Delphi's signal, the name that CDC's hubs give it."""


SOURCES = {
    "ilinet": Source("fluview_ilinet", {"ili": "ili percent"}),
    "nhsn": Source("nhsn", {f"confirmed_admissions_{name}_ew": f"wk inc {name} hosp" for name in DISEASES}),
    "nssp": Source(
        "nssp",
        {f"pct_ed_visits_{name.replace('flu', 'influenza')}": f"wk inc {name} prop ed visits" for name in DISEASES},
    ),
}


def fetch_series(source: str, targets: dict[str, str], url: str, timeout: float) -> pd.DataFrame:
    """`as_of, date, region, target, value` for the states and the nation. One release alone has no `as_of`."""
    rows = _reply(SOURCES[source].name, list(targets), url, timeout)
    rows = _with_one_new_york(rows[rows["signal"].isin(targets) & rows["value"].notna()])
    rows = rows[(rows["age_group"].fillna("all") == "all") & ~rows["fill_method"].isin(["fill_ave", "fill_zero"])]
    rows = rows.sort_values("report_time", kind="stable")
    series = pd.DataFrame(
        {
            "as_of": pd.to_datetime(rows["report_time"].str[:10]),
            "date": pd.to_datetime(rows["reference_time"].str[:10]),
            "region": rows["geo_value"].str.upper().astype(str),
            "target": rows["signal"].map(targets).astype(str),
            "value": rows["value"].astype(float),
        }
    ).drop_duplicates(["as_of", "date", "region", "target"], keep="last")
    if source == "nhsn":
        series = series[(series["target"] != "wk inc rsv hosp") | (series["date"] >= RSV_COUNTED_FROM)]
    if source == "nssp":
        # The service gives percentages where hubs use proportions, and zeros where Wyoming did not report.
        series = series.assign(value=(series["value"] / 100).round(8))
        series = series[(series["region"] != "WY") | (series["value"] > 0)]
    if series.empty:
        raise UserError(f"The service's reply for {source} was empty, so nothing was written. Try again later.")
    if absent := [name for name in targets.values() if name not in set(series["target"])]:
        log.warning("The service's reply had nothing for %s.", ", ".join(absent))
    ends = series.groupby("region")["date"].max()
    if len(ended := ends[ends < ends.max() - LONGEST_PAUSE]):
        log.warning("The service's data stops early for %s.", some(f"{at} ({end.date()})" for at, end in ended.items()))
    series = series.sort_values(["target", "region", "date", "as_of"], ignore_index=True)
    return series if series["as_of"].nunique() > 1 else series.drop(columns="as_of")


def _with_one_new_york(rows: pd.DataFrame) -> pd.DataFrame:
    """Delphi pools the city and the rest into `ny` only while both report, which ILINet's city did until 2025-09-27."""
    places, weeks = rows["geo_value"].astype(str), rows["reference_time"].astype(str)
    stands_in = places.eq("ny_minus_nyc") & (weeks > max(weeks[places == "ny"], default=""))
    if stands_in.any():
        log.warning("From %s, NY is the series that Delphi has for the state without the city.", weeks[stands_in].min())
    places = places.mask(stands_in, "ny")
    return rows.assign(geo_value=places)[~places.isin(["nyc", "ny_minus_nyc"])]


def _reply(source: str, signals: list[str], url: str, timeout: float) -> pd.DataFrame:
    log.info("Asking %s for %s.", url, source)
    with requests.Session() as session, warnings.catch_warnings():
        session.mount(url, HTTPAdapter(max_retries=RETRY))
        # Delphi's client sets no timeout.
        limits = (min(SECONDS_TO_CONNECT, timeout), timeout)
        session.request = partial(session.request, timeout=limits)  # type: ignore[method-assign]
        warnings.filterwarnings("ignore", "DELPHI_EPIDATA_KEY")
        client = EpiDataContext(url, session, use_cache=False, cast_base_url=url)
        try:
            call = client.epidata_archive(source, signals, ["state", "nation"], return_empty=True)
            rows = call.df(disable_date_parsing=True)
            pd.to_datetime(pd.concat([rows["report_time"], rows["reference_time"]]).drop_duplicates().str[:10])
            return rows[COLUMNS].join(rows.reindex(columns=["age_group", "fill_method"]).astype(object))
        except requests.HTTPError as error:
            is_limited = error.response is not None and error.response.status_code == RATE_LIMITED
            advice = " Try again later, or set DELPHI_EPIDATA_KEY to a free key from Delphi." if is_limited else ""
            raise UserError(f"The service refused the request: {error}.{advice}") from None
        except requests.RequestException as error:
            if "Read timed out" in str(error):
                raise UserError(f"{url} was silent for {timeout:g} seconds. Try again, or raise --timeout.") from None
            if isinstance(error, requests.ConnectionError):
                raise UserError(f"Could not reach {url}. Is this machine offline, or behind a proxy?") from None
            raise UserError(f"Could not get a whole reply from {url}. Check the address, or try again.") from None
        except (KeyError, ValueError):
            raise UserError(f"The reply from {url} is not the table that Delphi documents.") from None

"""Epidemic forecasts for contests and forecast hubs.

Each command is a function here. They load on first use, which keeps `weekahead --help` quick.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Regressor": "models.regressor",
    "UserError": "messages",
    "backtest": "api.backtest",
    "check": "api.submit",
    "contributions": "api.stability",
    "demo": "api.demo",
    "forecast": "api.forecast",
    "init": "api.init",
    "leaderboard": "api.leaderboard",
    "load_panel": "api.forecast",
    "load_settings": "settings",
    "open_run": "storage.runs",
    "project_r": "api.project_r",
    "replay": "api.replay",
    "residuals": "api.residuals",
    "simulate_outbreak": "data.simulate",
    "stability": "api.stability",
    "submit": "api.submit",
    "surges": "api.surges",
    "tune": "api.tune",
    "write_report": "report",
    "write_simulated_contest": "api.demo",
    "write_simulated_league": "contests.simulate",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pipeline' has no attribute '{name}'")
    return getattr(import_module(f"pipeline.{_HOMES[name]}"), name)

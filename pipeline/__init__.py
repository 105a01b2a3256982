"""Epidemic forecasts for contests and forecast hubs.

Each command is a function here. They load on first use, which keeps `weekahead --help` quick.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Regressor": "models.regressor",
    "UserError": "messages",
    "backtest": "commands.backtest",
    "check": "commands.submit",
    "contributions": "commands.stability",
    "demo": "commands.demo",
    "forecast": "commands.forecast",
    "init": "commands.init",
    "leaderboard": "commands.leaderboard",
    "load_panel": "commands.forecast",
    "load_settings": "settings",
    "open_run": "runs",
    "project_r": "commands.project_r",
    "replay": "commands.replay",
    "residuals": "commands.residuals",
    "simulate_outbreak": "data.simulate",
    "stability": "commands.stability",
    "submit": "commands.submit",
    "surges": "commands.surges",
    "tune": "commands.tune",
    "write_report": "report",
    "write_simulated_contest": "commands.demo",
    "write_simulated_league": "commands.league",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pipeline' has no attribute '{name}'")
    return getattr(import_module(f"pipeline.{_HOMES[name]}"), name)

"""Epidemic forecasts for contests and forecast hubs.

Each command is a function here. They load on first use, which keeps `weekahead --help` quick.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "UserError": "messages",
    "backtest": "commands.backtest",
    "check": "commands.submit",
    "demo": "commands.demo",
    "forecast": "commands.forecast",
    "init": "commands.init",
    "leaderboard": "commands.leaderboard",
    "load_panel": "commands.forecast",
    "load_settings": "settings",
    "open_run": "runs",
    "replay": "commands.replay",
    "simulate_outbreak": "data.simulate",
    "stability": "commands.stability",
    "surges": "commands.surges",
    "tune": "commands.tune",
    "write_report": "report",
    "submit": "commands.submit",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pipeline' has no attribute '{name}'")
    return getattr(import_module(f"pipeline.{_HOMES[name]}"), name)

"""Lists a command's options in groups."""

from typing import Any

from typer.core import TyperCommand

from pipeline.settings import FORECASTING, OUTLOOK, READING

OWN = "Options"
GROUPS = {
    OWN: ("target", "cutoff", "jobs"),
    "The outlook": OUTLOOK,
    "The model": FORECASTING,
    "Reading the data (seldom needed)": READING,
}


class GroupedHelp(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in ("Arguments", *GROUPS)}
        for parameter in self.get_params(ctx):
            title = next((title for title, names in GROUPS.items() if parameter.name in names), OWN)
            if line := parameter.get_help_record(ctx):
                sections["Arguments" if parameter.param_type_name == "argument" else title].append(line)
        for title in filter(sections.get, sections):
            with formatter.section(title):
                formatter.write_dl(sections[title])

"""Makes a command of a public function, whose signature is the one declaration of its arguments."""

import inspect
from collections.abc import Callable, Iterator

import click

import pipeline

SHARED_HELP = {
    "data": "Files of counts (CSV, Excel or Parquet), or a contest's folder.",
    "contest": "A contest's folder, or a hub's clone.",
    "out": "The folder to write.",
    "horizon": "Days to forecast, or weeks or months if the data is weekly or monthly.",
    "as_of": "Use only what was published by this day.",
    "start": "The first origin.",
    "end": "The last origin.",
    "run": "The run folder. Default: a new one in runs/.",
    "replace": "Replace the file of a round that has closed.",
    "config": "A TOML file of settings, or a shipped one's name (kramarenko). Each is laid over the last.",
}
SPELLINGS = {"start": "from", "end": "to", "origin": "round", "backtests": "backtest"}


class Command(click.Command):
    """It loads its function only when it is used, which keeps the list of commands quick."""

    def __init__(self, show: Callable[..., None], function: str, usage: str, helps: dict[str, str]) -> None:
        super().__init__(show.__name__.replace("_", "-"), help=show.__doc__, short_help=show.__doc__)
        self.show, self.function, self.usage, self.helps = show, function, usage.split(), SHARED_HELP | helps

    def invoke(self, ctx: click.Context) -> None:
        """What is not given is left to the function's own default."""
        given = {name: value for name, value in ctx.params.items() if value not in (None, ()) and value is not False}
        self.show(**{name: list(value) if isinstance(value, tuple) else value for name, value in given.items()})

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        self.params = self.params or list(self._parameters())
        return super().get_params(ctx)

    def _parameters(self) -> Iterator[click.Parameter]:
        """A keyword with no help, such as one that takes code, is for Python alone."""
        from pipeline.settings import Settings
        from pipeline.settings.section import Form, summary

        keywords = dict(inspect.signature(getattr(pipeline, self.function)).parameters)
        for word in (word for word in self.usage if not word.startswith("--")):
            name, count = word.strip("[.]").lower(), -1 if "..." in word else 1
            kind = Form.of(keywords.pop(name).annotation).type
            yield click.Argument([name], type=kind, metavar=word, nargs=count, required=not word.startswith("["))
        for name, keyword in keywords.items():
            field = Settings.model_fields.get(name)
            form, text = Form.of(keyword.annotation), self.helps.get(name) or (field and summary(field))
            if not text or form.is_table:
                continue
            text += f" Default: {keyword.default}." if keyword.default else ""
            text += " Repeatable." if form.repeats and not (field and name in self.helps) else ""
            flag = f"--{SPELLINGS.get(name, name).replace('_', '-')}"
            yield click.Option(
                [flag, name],
                type=form.type,
                is_flag=form.type is bool or None,  # False would make the value optional
                multiple=form.repeats,
                required=flag in self.usage,
                metavar=form.placeholder,
                envvar="WEEKAHEAD_STORAGE" if name == "storage" else None,
                help=text,
            )

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from pipeline.settings import TOPICS, topic_of

        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in ("Arguments", *TOPICS)}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Argument):
                sections["Arguments"].append((str(parameter.metavar), self.helps[str(parameter.name)]))
            elif line := parameter.get_help_record(ctx):
                sections[topic_of(str(parameter.name))].append(line)
        for title in filter(sections.get, sections):
            with formatter.section(title):
                formatter.write_dl(sections[title])

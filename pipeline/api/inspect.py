"""Shows how data is read, without forecasting it."""

from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.api.inputs import Inputs, read_past
from pipeline.api.options import Day, FilePath, parse_day, takes
from pipeline.data.dataset import Data
from pipeline.data.panel import Panel
from pipeline.data.reading.table import Source, Table
from pipeline.forecasting.inspection import Finding, about_columns, about_panel, config_text, settled_at_origin
from pipeline.messages import OpenQuestion, Unsettled, UserError, notices_kept
from pipeline.settings import COVARIATES, READING, load_settings
from pipeline.storage.writes import refuse_overwriting, table_format, write_outputs


@takes(COVARIATES, READING, "history", "totals")
def inspect(data: Data, as_of: Day = None, *, out: FilePath | None = None, **options: Any) -> pd.DataFrame:
    """`subject, finding, option`: each decision that reading the data took, and the option that changes it.

    Where `forecast` would stop, the subject is `stops`. Only a file that cannot be opened is an error. `out` is a
    `.toml` file to write the decisions and the open questions to, as a config.

    >>> from pipeline import simulate_outbreak
    >>> inspect(simulate_outbreak(regions=2, days=30)).query("subject == 'regions'")["finding"].iloc[0][:9]
    '2 regions'
    """
    origin, settings = parse_day(as_of, "--as-of"), load_settings(**options)
    if out:
        table_format(Path(out), (".toml",))
        refuse_overwriting(Path(out), settings.source)
    with notices_kept() as notices:
        try:
            dataset = Inputs.read(inspect, data, options).dataset
            panel, targets = Panel.as_of(dataset, origin), dataset.targets(settings.target)
            findings, asked = list(about_panel(panel, targets)), _questions(panel, targets)
            decided = dataset.decided | (settled_at_origin(dataset, panel) if out else {})
        except UserError as error:
            sources = [data] if isinstance(data, Source) else data
            files = [source for source in sources if isinstance(source, pd.DataFrame) or not Path(source).is_dir()]
            findings = [finding for file in files for finding in about_columns(Table.read(file, settings))]
            findings.append(Finding("stops", error.message))
            asked, decided = [OpenQuestion(error.message)], {}
            if isinstance(error, Unsettled):
                presumed = read_past(Unsettled(error.questions[0]), data, settings)[0] if out else None
                asked, decided = list(error.questions), presumed.decided if presumed else {}
    if out:
        write_outputs({Path(out): config_text(settings, decided, asked).encode()})
    read = [Finding("reading", notice) for notice in dict.fromkeys(record.getMessage() for record in notices)]
    return pd.DataFrame([*read, *findings])


def _questions(panel: Panel, targets: list[str]) -> list[OpenQuestion]:
    """Those that stop this run, and the kinds that a run with other options would ask for."""
    meaning = panel.known.meaning
    assert meaning, "a panel's meaning is settled"
    asked = meaning.open_questions(targets)
    kinds = [meaning.kind_question(name) for name in panel.published(targets) if meaning.specs[name].could_be]
    return asked + [question for question in kinds if question not in asked]

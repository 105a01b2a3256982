"""The error of the default's median with each of its parts switched off, against the whole's, as a Markdown table.

python benchmarks/ablation.py DATA weekly
"""

import argparse
from pathlib import Path

import numpy as np
from boards import median_errors

from pipeline.settings.ensemble import EnsembleSettings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cadence", choices=["weekly", "daily"])
    parser.add_argument("--rounds", type=int, default=6, help="how many of each board's rounds to forecast")
    given = parser.parse_args()
    # The daily boards have under a year of data and no `--history`.
    parts = EnsembleSettings.switches(7) if given.cadence == "weekly" else ("revisions", "leader", "parents")
    variants = {"whole": {}, **{part: {part: False} for part in parts}}
    variants["booster"] = {f"{given.cadence}_booster_share": 0}
    print(f"| Board | Error | {' | '.join(list(variants)[1:])} |\n{'|---' * (len(variants) + 1)}|")
    errors = median_errors(given.data, given.cadence, variants, given.rounds)
    errors.loc["Geometric mean"] = np.exp(np.log(errors).mean())
    for name, (whole, *without) in errors.iterrows():
        print(f"| {name} | {whole:#.3g} | {' | '.join(f'{error / whole - 1:+.1%}' for error in without)} |")


if __name__ == "__main__":
    main()

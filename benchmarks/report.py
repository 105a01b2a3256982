"""How large a run's report is, and how long it takes to write and to open in Chromium.

python benchmarks/report.py RUN_FOLDER...
"""

import shutil
import sys
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from pipeline import write_report


def main(folders: list[str]) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for folder in folders:
            started = time.perf_counter()
            report = write_report(Path(folder).resolve())
            writing, page = time.perf_counter() - started, browser.new_page()
            started = time.perf_counter()
            page.goto(report.as_uri())
            page.wait_for_selector("#legend li")
            opening, megabytes = time.perf_counter() - started, report.stat().st_size / 1e6
            print(f"{folder}: {megabytes:.1f} MB, written in {writing:.1f} s, first chart after {opening:.1f} s")


if __name__ == "__main__":
    main(sys.argv[1:])

"""How large a run's report is, how long it takes to write, and how quickly it answers in Chromium.

python benchmarks/report.py RUN_FOLDER...
"""

import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from pipeline import write_report

STEPS: dict[str, Callable[[Page], object]] = {
    "sorted by rise": lambda page: page.select_option("#order", "rise"),
    "whole grid": lambda page: page.dispatch_event("#more", "click"),
    "next region": lambda page: page.dispatch_event("#next", "click"),
}


def seconds_to_answer(page: Page, step: Callable[[Page], object]) -> float:
    """The page changes its address once it has drawn."""
    address, started = page.evaluate("location.href"), time.perf_counter()
    step(page)
    page.wait_for_function("(address) => location.href !== address", arg=address)
    return time.perf_counter() - started


def main(folders: list[str]) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for folder in folders:
            started = time.process_time()
            report = write_report(Path(folder).resolve())
            writing, page = time.process_time() - started, browser.new_page()
            started = time.perf_counter()
            page.goto(report.as_uri())
            page.wait_for_selector("#legend li")
            waits = {"first chart": time.perf_counter() - started}
            waits |= {name: seconds_to_answer(page, step) for name, step in STEPS.items()}
            answers = ", ".join(f"{name} {seconds:.1f} s" for name, seconds in waits.items())
            print(f"{folder}: {report.stat().st_size / 1e6:.1f} MB, written in {writing:.1f} CPU-s; {answers}")


if __name__ == "__main__":
    main(sys.argv[1:])

"""The versions that pyproject.toml allows are ones that work together."""

import re
import tomllib
from importlib.metadata import distribution, requires
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
DEPENDENCIES = {one.name: one for one in map(Requirement, PROJECT["dependencies"])}
LOWEST = {
    name: next(Version(bound.version) for bound in one.specifier if bound.operator == ">=")
    for name, one in DEPENDENCIES.items()
}
PYTHONS = list(SpecifierSet(PROJECT["requires-python"]).filter(f"3.{minor}" for minor in range(99)))


def test_every_python_that_is_allowed_is_one_that_the_compiled_dependencies_ship_for():
    shipped = {}
    for name in DEPENDENCIES:
        installed = distribution(name)
        assert all(python in SpecifierSet(installed.metadata.get("Requires-Python", "")) for python in PYTHONS), name
        classified = re.findall(r"Python :: (3\.\d+)", " ".join(installed.metadata.get_all("Classifier", [])))
        if classified and re.search(r"Tag: cp\d+-cp", installed.read_text("WHEEL")):
            shipped[name] = set(classified)
    assert {"numpy", "scipy"} <= shipped.keys()
    assert not {name for name, pythons in shipped.items() if not pythons >= set(PYTHONS)}


def test_the_makefile_and_the_readme_give_the_same_pythons():
    assert (
        f"(3, {PYTHONS[0][2:]}) <= sys.version_info < (3, {int(PYTHONS[-1][2:]) + 1})"
        in (ROOT / "Makefile").read_text()
    )
    assert f"Python {PYTHONS[0]} to {PYTHONS[-1]}" in (ROOT / "README.md").read_text("utf-8")


def test_the_lowest_requirements_that_ci_installs_are_the_lower_bounds():
    pins = re.findall(r"(?m)^([\w-]+)==([\w.]+)", (ROOT / "requirements" / "lowest.txt").read_text())
    assert {name: min(Version(version) for pinned, version in pins if pinned == name) for name in LOWEST} == LOWEST


def test_the_lowest_excel_libraries_are_new_enough_for_pandas():
    wanted = {one.name.lower(): one.specifier for one in map(Requirement, requires("pandas")) if "excel" in str(one)}
    assert LOWEST["openpyxl"] in wanted["openpyxl"] and LOWEST["xlsxwriter"] in wanted["xlsxwriter"]

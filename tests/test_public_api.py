"""Every public name is typed, documented and on the reference page."""

import os
import re
from pathlib import Path

import mypy.api
import pytest

import flowwarden
from docs.generate import api
from flowwarden import detectors
from tests.conftest import ROOT

PUBLIC = dict(api.public())


@pytest.mark.parametrize("name", PUBLIC)
def test_it_and_each_of_its_parameters_is_explained(name):
    thing = PUBLIC[name]
    assert api.summary(thing)
    assert set(api.explained(thing)) == {p.name for p in api.parameters(thing)}


def test_mypy_sees_every_name(tmp_path, monkeypatch):
    names = [f"flowwarden.{name}" for name in flowwarden.__all__]
    names += [f"flowwarden.detectors.{name}" for name in detectors.__all__]
    mistakes = ["flowwarden.train('rows.csv', seed='x')", "flowwarden.detectors.SVM(C='x')"]
    lines = ["import flowwarden.detectors", *mistakes, *(f"reveal_type({n})" for n in names)]
    (tmp_path / "use.py").write_text("\n".join(lines))
    monkeypatch.setenv("MYPYPATH", str(Path(flowwarden.__file__).parents[1]))
    # The libraries' own types are not in question, and would take most of the time.
    options = "--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent"
    said, _, _ = mypy.api.run([*options, f"--cache-dir={os.devnull}", str(tmp_path / "use.py")])
    assert len(re.findall(r'Revealed type is "(?:def |Overload)', said)) == len(names), said
    assert re.findall(r'error: Argument "(\w+)"', said) == ["seed", "C"]


def test_the_version(cli):
    assert cli("--version").stdout == f"flowwarden {flowwarden.__version__}\n"
    changes = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    assert re.findall(r"(?m)^## (\S+)", changes)[0] == flowwarden.__version__

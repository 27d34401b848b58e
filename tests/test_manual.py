"""The manual's links lead somewhere, and its guide runs as it is written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from docs import generate
from flowwarden.network.detections.catalogue import all_kinds

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
GUIDE = ROOT / "docs/guide"
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def relative_links(page):
    for target in re.findall(r"\]\(([^):]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    broken = [
        f"{path.name}#{anchor}"
        for path, anchor in relative_links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {path for path, _ in relative_links(index)}
    assert set(ROOT.resolve().glob("docs/**/*.md")) - listed == {index.resolve()}


@pytest.mark.parametrize("name", generate.PAGES)
def test_a_generated_page_is_current(name):
    is_current = (generate.FOLDER / name).read_text("utf-8") == generate.text_of(name)
    assert is_current, "run `make docs`"


def test_the_guide_explains_each_kind_of_incident():
    of_trained_detectors = {"unknown-attack", "question"}
    explained = re.findall(r"^### `(.*)`", prose(GUIDE / "incidents.md"), re.MULTILINE)
    assert sorted(explained) == sorted(all_kinds().keys() - of_trained_detectors)


@pytest.mark.parametrize("page", ["first-capture.md", "mqtt.md", "tuning.md"])
def test_the_guide_gives_the_output_that_it_shows(page, tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    output = ""
    for language, text in BLOCK.findall((GUIDE / page).read_text("utf-8")):
        if language == "toml":
            (tmp_path / "site.toml").write_text(text)
        elif language == "text":
            lines = [line for line in text.splitlines() if line != "..."]
            assert [line for line in lines if line not in output] == [], output
        elif not text.startswith("flowwarden console"):  # which serves until it is stopped
            done = subprocess.run(
                ["sh", "-ec", text], cwd=tmp_path, env=environment, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stderr
            output = done.stdout + done.stderr
    if page == "first-capture.md":
        assert "dosing PLC" in (tmp_path / "incident.html").read_text("utf-8")

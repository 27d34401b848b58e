"""The manual's links lead somewhere, and its guide runs as it is written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import certifi
import dpkt
import pytest
import typer
from xopen import xopen

import flowwarden
from docs import generate
from flowwarden.api.scan import find_incidents
from flowwarden.cli.display import print_all
from flowwarden.cli.main import app
from flowwarden.network.detections.catalogue import all_kinds
from flowwarden.site.site_file import read_site_file
from tests.baselines.renew import RECORDINGS, model_of

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
GUIDE = ROOT / "docs/guide"
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


# Several pages begin with these, so they run once.
PRACTICE = (
    "flowwarden demo --save .",
    "flowwarden learn factory-normal.pcap.zst -o factory.fwm",
    "flowwarden learn waterworks-normal.pcap.zst -o waterworks.fwm",
)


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


def blocks(page):
    return BLOCK.findall(page.read_text("utf-8"))


def not_in(output, shown):
    """The lines of an example that the output lacks. `...` stands for what is left out."""
    lines = [line.removesuffix("...") for line in shown.splitlines()]
    return [line for line in lines if line not in output]


def run(command, folder):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        command, shell=True, cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def practice(tmp_path_factory):
    folder = tmp_path_factory.mktemp("practice")
    return folder, {command: run(command, folder) for command in PRACTICE}


@pytest.mark.parametrize(
    "page", ["first-capture", "mqtt", "plant", "going-live", "investigating", "tuning"]
)
def test_the_guide_gives_the_output_that_it_shows(page, practice, tmp_path):
    """An `sh` block runs, and a `text` block right after it is its output.

    A `bash` block needs the reader's own network or data, so it does not run.
    """
    folder, outputs = practice
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    output, checked = None, 0
    for language, text in blocks(GUIDE / f"{page}.md"):
        if language == "toml":
            (tmp_path / "site.toml").write_text(text)
        elif language == "text" and output is not None:
            assert not_in(output, text) == [], output
            checked += 1
        commands = text.splitlines() if language == "sh" else []
        output = "".join(outputs.get(line) or run(line, tmp_path) for line in commands) or None
    assert checked


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(GUIDE.glob("*.md"))], ids=lambda page: page.name
)
def test_the_commands_and_options_that_are_shown_exist(page):
    commands = typer.main.get_command(app).commands
    scripts = "".join(text for language, text in blocks(page) if language in ("sh", "bash"))
    text = scripts.replace("\\\n", " ") + "\n".join(re.findall(r"`(.+?)`", prose(page)))
    start = r"(?:^|\| |-u flowwarden )flowwarden"
    for name, rest in re.findall(start + r" ([a-z]+)([^#|\n]*)", text, re.MULTILINE):
        known = {option for each in commands[name].params for option in each.opts}
        assert set(re.findall(r" (--?[a-z][\w-]*)", rest)) <= known, (name, rest)


def test_the_guides_site_files_are_accepted(tmp_path):
    for name in ("bad.txt", "north.key"):
        (tmp_path / name).write_text("192.0.2.1")
    shutil.copy(certifi.where(), tmp_path / "hub.crt")
    tables = [text for page in GUIDE.glob("*.md") for kind, text in blocks(page) if kind == "toml"]
    assert tables
    for text in tables:
        (tmp_path / "site.toml").write_text(text)
        read_site_file(tmp_path / "site.toml")


def examples():
    text = (GUIDE / "incidents.md").read_text("utf-8")
    return dict(re.findall(r"^### `(\S+)`\n\n```text\n(.*?)^```", text, re.MULTILINE | re.DOTALL))


def test_each_kind_of_incident_has_its_example():
    assert {kind: text.split()[1] for kind, text in examples().items()} == {
        kind: kind for kind in all_kinds()
    }


@pytest.fixture
def shows(capsys):
    """Checks that the examples of these kinds are among the incidents, as they are printed."""

    def check(incidents, *kinds):
        print_all(incidents)
        output = capsys.readouterr().out
        assert not_in(output, "".join(examples()[kind] for kind in kinds)) == [], output

    return check


@pytest.mark.parametrize(
    ("recording", "learned", "kinds"),
    [
        ("demo/attacked", "demo/normal", "scan brute-force publish-flood snooping"),
        (
            "demo/water-attacked",
            "demo/water-normal",
            "sensor-anomaly new-conversation command-and-control tunnel unauthorized-command "
            "control-change",
        ),
        ("train/syn-flood", "train/normal", "flood"),
        ("train/slow-dos", "train/normal", "slow-dos"),
        ("train/malformed", "train/normal", "malformed"),
        ("train/takeover", "train/normal", "impersonation"),
        ("train/upload", "train/normal", "unusual"),
        ("channels/outages", None, "outage"),
    ],
)
def test_the_examples_from_the_lab_are_real(shows, recording, learned, kinds):
    shows(find_incidents(RECORDINGS[recording], learned and model_of(learned)), *kinds.split())


def test_the_examples_from_the_substation_are_real(shows):
    incidents = find_incidents(ROOT / "lab/recordings/substation/attacked.pcap.zst")
    shows(incidents, "forged-message", "device-change")


def test_the_example_of_an_indicator_is_real(shows, tmp_path):
    (tmp_path / "bad.txt").write_text("198.51.100.200")
    (site := tmp_path / "site.toml").write_text('[[indicators]]\npath = "bad.txt"')
    model = model_of("demo/water-normal")
    shows(find_incidents(RECORDINGS["demo/water-attacked"], model, config=site), "indicator")


def test_the_example_of_silence_is_real(shows, tmp_path):
    controller, path = bytes.fromhex("02000a050016"), tmp_path / "silent.pcap"
    with xopen(RECORDINGS["demo/water-attacked"], "rb") as whole, path.open("wb") as file:
        packets = list(dpkt.pcap.Reader(whole))
        dpkt.pcap.Writer(file).writepkts(
            (time, frame)
            for time, frame in packets
            if time < packets[0][0] + 60 or controller not in (frame[:6], frame[6:12])
        )
    shows(find_incidents(path, model_of("demo/water-normal")), "silence")


def test_the_example_of_a_signature_is_real(shows, data):
    shows(find_incidents(data / "logs/suricata/slips-test6-eve.json"), "signature")


@pytest.mark.parametrize(
    ("detector", "recording", "kind"),
    [("auto", "train/upload", "unknown-attack"), ("online-elm", "train/beacon", "question")],
)
def test_the_examples_of_trained_detectors_are_real(shows, tmp_path, detector, recording, kind):
    files = [
        shutil.copy(RECORDINGS[name], tmp_path / f"{label}.pcap.zst")
        for label, name in (("attack", "drill/beacon"), ("normal", "train/normal"))
    ]
    model = flowwarden.train(files, label="file", detector=detector)
    shows(find_incidents(RECORDINGS[recording], model, state=tmp_path / "state"), kind)

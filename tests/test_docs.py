"""Holds the manual to the code."""

import json
import re
from pathlib import Path
from unittest.mock import MagicMock

import pytest
import tomli
from prometheus_client import generate_latest

from kirocord.cli.main import SUBCOMMANDS
from kirocord.config import aliases, loading
from kirocord.config.schema import ProjectConfig, ScheduleConfig, Sections
from kirocord.transports.http.metrics import PrometheusMeter
from standins.commands import TABLE

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def page(name):
    return (ROOT / "docs" / name).read_text()


def first_cells(text):
    return re.findall(r"^\| `([^`]+)`", text, re.MULTILINE)


def test_every_command_is_documented_once():
    in_chat = [each.usage for each in TABLE.commands(has_buttons=False).values()]
    documented = [each.replace("\\", "") for each in first_cells(page("commands.md"))]
    assert sorted(documented) == sorted([*in_chat, *(f"kirocord {name}" for name in SUBCOMMANDS)])


def test_every_key_is_documented_once_with_its_default():
    parts = re.split(r"^## `\[(\w+)(?:\.NAME)?\]`", page("configuration.md"), flags=re.MULTILINE)[
        1:
    ]
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    keys = {name: sorted(each) for name, each in loading.KEYS.items()} | {"agents": []}
    assert {name: sorted(first_cells(text)) for name, text in sections.items()} == keys
    rows = {n: re.findall(r"^\| `(\w+)` \| `(.*?)`", t, re.MULTILINE) for n, t in sections.items()}
    defaults = {n: {key: json.loads(value) for key, value in each} for n, each in rows.items()}
    assert ProjectConfig(**defaults.pop("projects")).model_dump() == ProjectConfig().model_dump()
    optional = {
        n: each for n, each in ScheduleConfig.model_fields.items() if not each.is_required()
    }
    assert defaults.pop("schedules") == {name: each.default for name, each in optional.items()}
    assert Sections(**defaults).model_dump() == Sections().model_dump()


def test_every_metric_is_documented():
    (meter := PrometheusMeter()).watch(MagicMock())
    names = re.findall(r"^# TYPE (\w+)", generate_latest(meter.registry).decode(), re.MULTILINE)
    documented = [each for each in first_cells(page("remote.md")) if each.startswith("kirocord_")]
    assert set(documented) == {name for name in names if not name.endswith("_created")}


@pytest.mark.parametrize("file", PAGES, ids=lambda each: each.name)
def test_links_lead_somewhere_and_examples_load(file, tmp_path):
    text = file.read_text()
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        linked = file.parent / target if target else file
        assert linked.exists()
        headings = re.findall(r"(?m)^#+ (.*)", linked.read_text().lower()) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", e).replace(" ", "-") for e in headings
        ]
    for example in re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
        (path := tmp_path / "example.toml").write_text(example)
        if "aliases" in tomli.loads(example):
            assert aliases.parse(example, path)
        else:
            assert loading.load(path, {}, ())


async def test_the_readmes_transcript_is_what_the_console_prints(command):
    (transcript,) = re.findall(r"```console\n(.*?)```", PAGES[0].read_text(), re.DOTALL)
    typed = "".join(re.findall(r"^› (.*\n)", transcript, re.MULTILINE))
    done = await command.complete("console", "--demo", typed=typed, discord=None, agent=None)
    printed = re.sub(r"\d+ s\b", "0 s", done.stdout)
    assert printed == re.sub(r"^› .*\n", "", transcript, flags=re.MULTILINE)

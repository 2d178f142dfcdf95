import json
import logging

import pytest

from kirocord.chat import audit
from kirocord.cli import logs
from kirocord.cli.main import main
from kirocord.entities import Person, Place
from kirocord.masking import Secrets

SECRET = 'a "quoted" secret'


@pytest.fixture
def start(monkeypatch):
    """Starts the log as if pytest had none, and takes it down again."""
    loggers = [logging.getLogger(name) for name in ("", "kirocord", "kirocord_acp")]
    levels = [each.level for each in loggers]

    def started(*arguments):
        monkeypatch.setattr(logging.root, "handlers", [])
        if arguments:
            logs.start(Secrets(SECRET), *arguments)

    yield started
    logging.captureWarnings(capture=False)
    for logger, level in zip(loggers, levels, strict=True):
        logger.setLevel(level)


def test_json_has_an_audit_lines_facts_as_fields_and_masks_tracebacks(start, capsys):
    start("info", "json")
    audit.record("switch", Person("7", "Ada"), Place("discord", "1", "2"), to="opus", level="max")
    logging.getLogger("kirocord.x").error("two\nlines", exc_info=ValueError(SECRET))
    switch, failure = map(json.loads, capsys.readouterr().err.splitlines())
    wanted = {"event": "switch", "person": "7", "place": "discord:2", "to": "opus", "level": "info"}
    assert wanted.items() <= switch.items()
    assert (failure["message"], failure["exception"]) == ("two\nlines", "ValueError: [secret]")


@pytest.mark.parametrize(("level", "shown"), [("debug", ["own", "warned"]), ("error", [])])
def test_no_level_lets_a_library_log_its_payloads(start, capsys, level, shown):
    start(level)
    logging.getLogger("kirocord_acp.x").debug("own")
    logging.getLogger("hikari").info("payload")
    logging.getLogger("hikari").warning("warned")
    assert [line.split()[-1] for line in capsys.readouterr().err.splitlines()] == shown


def test_a_bad_configuration_is_reported_in_json_too(start, capsys, tmp_path):
    start()
    assert main(["host", "--log-format", "json", "--config", str(tmp_path)]) == 78
    assert "Is a directory. Check the path" in json.loads(capsys.readouterr().err)["message"]

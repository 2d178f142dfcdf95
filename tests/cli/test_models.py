import json

from standins.kiro import HAIKU, OPUS, SONNET


async def test_models_prints_json_and_plain_text(command):
    command.aliases.write_text('[aliases]\nbest = "*opus*"\nnone = "gpt-*"\n')
    report = await command.complete("models", "--json", discord=None)
    assert json.loads(report.stdout) == {
        "current": "auto",
        "models": ["auto", OPUS, SONNET, HAIKU],
        "aliases": {"best": OPUS, "none": None},
    }
    assert f"{OPUS}\t2.2×\tOpus 4.6\n" in (await command.complete("models")).stdout


async def test_a_default_that_matches_nothing_is_named(command):
    report = await command.complete("models", models={"default": "sonnet."}, discord=None)
    assert "'sonnet.' is none of these models" in report.stderr

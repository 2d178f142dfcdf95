"""`kirocord models`."""

import json
import os
import sys
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from kirocord.chat.wording.choices import nothing_offered
from kirocord.cli import agent, probe, tables
from kirocord.config import loading
from kirocord.models.offer import Offer
from kirocord_acp.catalog import Setting


async def main(arguments: Namespace) -> int:
    config = loading.load(arguments.config, os.environ, ("agent", "models"))
    naming = config.alias_file().naming
    with TemporaryDirectory() as scratch:
        if arguments.demo:
            config = agent.as_demo(config, Path(scratch))
        models = await probe.models_of(config, (await agent.workspace(config)).root)
    offer = Offer.of(models.choices, naming)
    default = offer.resolve(config.models.default)
    current = default.id if default else models.current
    if arguments.json:
        aliases = {name: choice and choice.id for name, choice in offer.aliases.items()}
        ids = [each.id for each in offer.visible]
        report = {"current": current or None, "models": ids, "aliases": aliases}
        sys.stdout.write(json.dumps(report, indent=2) + "\n")
    elif models.choices:
        _show(offer, current)
    else:
        sys.stdout.write(nothing_offered(Setting.MODEL).strip("_()") + "\n")
    return 0


def _show(offer: Offer, current: str) -> None:
    models = [
        (
            "bold green" if each.id == current else "",
            [
                each.id,
                "" if each.rate is None else f"{each.rate:g}×",
                each.name,
                "current" if each.id == current else "",
            ],
        )
        for each in offer.visible
    ]
    tables.show(["model", "credits", "name", ""], models)
    sys.stdout.write("\n")
    aliases = [
        ("", [name, choice.id]) if choice else ("yellow", [name, "(matches nothing)"])
        for name, choice in offer.aliases.items()
    ]
    tables.show(["alias", "means"], aliases)

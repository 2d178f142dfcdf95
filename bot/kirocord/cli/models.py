"""`kirocord models`."""

import json
import sys
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from kirocord.chat.choices.wording import nothing_offered
from kirocord.cli import process, tables
from kirocord.cli.machine import as_demo, open_machine
from kirocord.errors import SetupError
from kirocord.models.offer import Offer
from kirocord.models.versions import provider_of
from kirocord_acp.catalog import Setting


async def main(arguments: Namespace) -> int:
    """Print one agent's models and aliases."""
    config, secrets = process.set_up(arguments, ("agent", "agents", "projects", "models"))
    naming = config.alias_file().naming
    with TemporaryDirectory() as scratch:
        if arguments.demo:
            config = as_demo(config).model_copy(update={"data_folder": Path(scratch)})
        async with open_machine(config.for_the_terminal()) as here:
            agent = here.agents.named(arguments.agent) if arguments.agent else here.agents.default
            if not agent:
                names = ", ".join(each.name for each in here.agents)
                raise SetupError(f"There is no agent {arguments.agent}. Configured: {names}.")
            async with here.trial_session(agent, secrets) as (session, _workspace):
                catalog = session.catalog
    provider = provider_of(catalog.current[Setting.MODEL])
    offer = Offer(catalog.choices[Setting.MODEL], naming, agent.name, provider)
    default = offer.resolve(config.models.default.removesuffix(f"@{agent.name}"))
    if config.models.default and not default and "@" not in config.models.default:
        sys.stderr.write(f"[models] default = {config.models.default!r} is none of these models.\n")
    current = default.id if default else catalog.current[Setting.MODEL]
    if arguments.json:
        aliases = {name: choice and choice.id for name, choice in offer.aliases.items()}
        ids = [each.id for each in offer.visible]
        report = {"current": current or None, "models": ids, "aliases": aliases}
        sys.stdout.write(json.dumps(report, indent=2) + "\n")
    elif offer.choices:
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

"""`kirocord doctor`."""

import logging
import os
from argparse import Namespace
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path

from kirocord.cli import process, tables
from kirocord.cli.extras import require_buzz
from kirocord.cli.machine import open_machine
from kirocord.cli.run import USES, state_folder
from kirocord.config import loading
from kirocord.config.schema import Config
from kirocord.errors import Finding, SetupError
from kirocord.models.offer import Naming, Offer
from kirocord.workspace.base import WorkspaceError
from kirocord_acp.catalog import Setting
from kirocord_acp.transports.base import DEFAULT_PROJECT
from kirocord_acp.transports.websocket import printable


async def main(arguments: Namespace) -> int:
    findings = await examine(arguments.config)
    rows = [
        (
            "red" if each.is_failure else "",
            ["FAIL" if each.is_failure else "ok", each.subject, each.detail],
        )
        for each in findings
    ]
    tables.show(["", "check", "result"], rows)
    return int(any(each.is_failure for each in findings))


async def examine(path: Path | None) -> list[Finding]:
    """A missing token doesn't keep the agent from being checked."""
    try:
        config = loading.load(path, os.environ, set(USES) - {loading.TRANSPORTS})
    except SetupError as error:
        return [Finding("configuration", str(error), is_failure=True)]
    secrets = process.secrets_in(config)
    process.start_logging(secrets, logging.CRITICAL)
    checks: dict[str, Callable[[Config], AsyncIterator[Finding]]] = {
        "aliases": _aliases,
        "state": _state,
        "working folder": _projects,
        "agent": _agents,
        **{name: _transport(name, path) for name in config.transports},
    }
    findings = [Finding("configuration", "valid")]
    for subject, check in checks.items():
        try:
            async for finding in check(config):
                findings.append(finding)  # noqa: PERF401 - those before a failure count too
        except SetupError as error:
            findings.append(Finding(subject, secrets.mask(str(error)), is_failure=True))
    return findings


async def _aliases(config: Config) -> AsyncIterator[Finding]:
    yield Finding("aliases", ", ".join(config.alias_file().naming.aliases) or "none")


async def _state(config: Config) -> AsyncIterator[Finding]:
    folder = state_folder(config)
    nearest = next(each for each in (folder, *folder.parents) if os.access(each, os.F_OK))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise SetupError(f"{nearest} is not a writable folder. Fix that, or set [state] dir.")
    yield Finding("state", str(folder))


async def _projects(config: Config) -> AsyncIterator[Finding]:
    async with open_machine(config) as machine:
        for name, table in config.all_projects.items():
            subject = "working folder" if name == DEFAULT_PROJECT else f"project {name}"
            if (machine.agents.named(table.agent) or machine.agents.default).config.urls:
                yield Finding(subject, "the host's")
                continue
            try:
                removed = await machine.workspace.check(name)
            except WorkspaceError as error:
                yield Finding(subject, str(error), is_failure=True)
                continue
            yield Finding(subject, str(machine.workspace.projects[name].root))
            for tree in removed:
                remedy = (
                    "Its thread's next message restores it, or `git worktree prune` forgets it."
                )
                yield Finding("worktree", f"{tree} was removed by hand. {remedy}", is_failure=True)


async def _agents(config: Config) -> AsyncIterator[Finding]:
    offers = {}
    async with open_machine(config) as machine:
        for agent in machine.agents:
            for url in agent.config.urls or [""]:
                subject = f"agent {agent.key}".strip() + (url and f" at {printable(url)}")
                try:
                    secrets = process.secrets_in(config)
                    catalog = await machine.catalog_of(agent, secrets, [url] if url else [])
                except SetupError as error:
                    yield Finding(subject, str(error), is_failure=True)
                    continue
                models = catalog.choices[Setting.MODEL]
                offers[agent.name.casefold()] = Offer.of(models, _naming(config), agent.name)
                yield Finding(subject, f"it opens a session, with {len(models)} models")
        if len(offers) == len(machine.agents):
            for finding in _configured_models(config, offers):
                yield finding


def _naming(config: Config) -> Naming:
    try:
        return config.alias_file().naming
    except SetupError:
        return Naming()


def _configured_models(config: Config, offers: dict[str, Offer]) -> Iterator[Finding]:
    models = config.models
    named = dict.fromkeys(
        [models.default, *models.channel_defaults.values(), *models.fallback], "models"
    )
    named |= {each.model: f"projects.{name}" for name, each in config.projects.items()}
    for name, table in named.items():
        model, _, agent = name.rpartition("@")
        is_qualified = (offer := offers.get(agent.casefold())) and offer.resolve(model)
        if name and not (is_qualified or any(each.resolve(name) for each in offers.values())):
            remedy = f"in [{table}] is none of the agent's. `kirocord models` lists them."
            yield Finding("models", f"{name} {remedy}", is_failure=True)


def _transport(name: str, path: Path | None) -> Callable[[Config], AsyncIterator[Finding]]:
    async def check(_config: Config) -> AsyncIterator[Finding]:
        config = loading.load(path, os.environ, [name])
        if name == "buzz":
            require_buzz()
            from kirocord.transports.buzz import checks as buzz

            findings = buzz.examine(config.buzz)
        else:
            from kirocord.transports.discord import checks as discord

            findings = discord.examine(config.discord)
        async for finding in findings:
            yield finding

    return check

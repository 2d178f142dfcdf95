"""`kirocord doctor`."""

import logging
import os
from argparse import Namespace
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from kirocord.cli import agent, probe, process, tables
from kirocord.cli.extras import require_buzz
from kirocord.cli.run import USES, state_folder
from kirocord.config import loading
from kirocord.config.schema import Config
from kirocord.errors import Finding, SetupError
from kirocord.models.offer import Naming, Offer
from kirocord.workspace.worktrees import Worktrees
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
        "working folder": _workspace,
        "agent": _agent,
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


async def _workspace(config: Config) -> AsyncIterator[Finding]:
    workspace = await agent.workspace(config)
    yield Finding("working folder", "the host's" if config.agent.urls else str(workspace.root))
    if isinstance(workspace, Worktrees):
        for tree in await workspace.removed_by_hand():
            remedy = "Its thread's next message restores it, or `git worktree prune` forgets it."
            yield Finding("worktree", f"{tree} was removed by hand. {remedy}", is_failure=True)


async def _agent(config: Config) -> AsyncIterator[Finding]:
    folder = agent.working_folder(config, is_remote=bool(config.agent.urls))
    for url in config.agent.urls or [""]:
        subject = f"agent at {printable(url)}" if url else "agent"
        only_this = config.agent.model_copy(update={"urls": (url,) if url else ()})
        try:
            models = await probe.models_of(config.model_copy(update={"agent": only_this}), folder)
        except SetupError as error:
            yield Finding(subject, str(error), is_failure=True)
            continue
        yield Finding(subject, f"it opens a session, with {len(models.choices)} models")
        for finding in _configured_models(config, Offer.of(models.choices, _naming(config))):
            yield finding


def _naming(config: Config) -> Naming:
    try:
        return config.alias_file().naming
    except SetupError:
        return Naming()


def _configured_models(config: Config, offer: Offer) -> list[Finding]:
    models = config.models
    named = dict.fromkeys([models.default, *models.channel_defaults.values(), *models.fallback])
    remedy = "in [models] is none of the agent's. `kirocord models` lists them."
    return [
        Finding("models", f"{name} {remedy}", is_failure=True)
        for name in named
        if name and not offer.resolve(name)
    ]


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

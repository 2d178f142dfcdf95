"""`kirocord doctor`."""

import asyncio
import os
import shutil
import stat
import sys
import time
from argparse import Namespace
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from pathlib import Path

from kirocord.cli import agent_checks, host, logs, process, run, tables
from kirocord.cli.extras import require_buzz
from kirocord.cli.machine import open_machine, unconfined_refusal
from kirocord.config import loading
from kirocord.config.schema import Config
from kirocord.errors import Finding, SetupError, explain
from kirocord.markup import cause
from kirocord.workspace.base import WorkspaceError
from kirocord.workspace.git import Git, check_version
from kirocord.workspace.layout import disk_use
from kirocord_acp.errors import AgentError
from kirocord_acp.transports.base import DEFAULT_PROJECT


async def main(arguments: Namespace) -> int:
    """Check the set-up, and print what was found."""
    return report(await examine(arguments.config, with_prompt=arguments.prompt))


def report(findings: Sequence[Finding]) -> int:
    """Print the findings, and return the exit status."""
    # A terminal's table would fold a link, which then can't be clicked.
    links = [each for each in findings if each.is_link and sys.stdout.isatty()]
    tables.show(["", "check", "result"], [_row(each) for each in findings if each not in links])
    for link in links:
        sys.stdout.write(f"\nThe {link.subject}: {link.detail}\n")
    return int(any(each.is_failure for each in findings))


def _row(finding: Finding) -> tuple[str, list[str]]:
    passed = ("yellow", "warn") if finding.is_warning else ("", "ok")
    style, verdict = ("red", "FAIL") if finding.is_failure else passed
    return style, [verdict, finding.subject, finding.detail]


async def examine(path: Path | None, *, with_prompt: bool = False) -> list[Finding]:
    """Run every check that applies. One that fails, as for a missing token, stops no other."""
    try:
        is_host = loading.load(path, os.environ, ()).is_for_host_alone
        uses = host.USES if is_host else set(run.USES) - {loading.TRANSPORTS}
        config = loading.load(path, os.environ, uses)
    except SetupError as error:
        return [Finding("configuration", str(error), is_failure=True)]
    secrets = process.secrets_in(config)
    logs.start(secrets, "critical")
    checks: dict[str, Callable[[Config], AsyncIterator[Finding]]] = {
        "configuration": _files,
        **({"host": _host} if is_host else {"aliases": _aliases, "state": _state}),
        "git": _git,
        "working folder": _projects,
        "schedules": _schedules,
        "voice": _voice,
        "disk": _disk,
        "sandbox": _sandbox,
        "agent": partial(agent_checks.examine, with_prompt=with_prompt),
        **{name: _transport(name, path) for name in config.transports if not is_host},
    }
    findings = []
    for subject, check in checks.items():
        try:
            async for finding in check(config):
                findings.append(finding)  # noqa: PERF401 - those before a failure count too
        except (SetupError, AgentError) as error:
            findings.append(Finding(subject, str(error), is_failure=True))
        except OSError as error:
            findings.append(Finding(subject, explain(error), is_failure=True))
    return [secrets.mask_all(each) for each in findings]


async def _files(config: Config) -> AsyncIterator[Finding]:
    if config.file:
        yield Finding("configuration", f"read {config.file}")
    else:
        problem = f"Found no {loading.FILE_NAME} in {config.folder}, so the defaults apply."
        remedy = "`kirocord init` writes one, and --config names one elsewhere."
        yield Finding("configuration", f"{problem} {remedy}", is_warning=True)
    if config.env_file_values:
        if config.env_file.stat().st_mode & stat.S_IROTH:
            remedy = f"Every user can read it. Run: chmod 600 {config.env_file}"
            yield Finding(".env", remedy, is_warning=True)
        else:
            yield Finding(".env", f"read {config.env_file}")
    for name, value in config.env_file_values.items():
        if config.environment[name] != value:
            problem = f"{name} is also in the environment, with another value, which wins."
            yield Finding(".env", problem, is_warning=True)


async def _host(config: Config) -> AsyncIterator[Finding]:
    yield Finding("host", f"it will listen on {host.address_of(config)}")


async def _aliases(config: Config) -> AsyncIterator[Finding]:
    yield Finding("aliases", ", ".join(config.alias_file().naming.aliases) or "none")


async def _state(config: Config) -> AsyncIterator[Finding]:
    folder = config.state_folder
    nearest = next(each for each in (folder, *folder.parents) if os.access(each, os.F_OK))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise SetupError(f"{nearest} is not a writable folder. Fix that, or set [state] dir.")
    yield Finding("state", str(folder))


async def _git(_config: Config) -> AsyncIterator[Finding]:
    if shutil.which("git"):
        yield Finding("git", f"version {await check_version(Git(Path('/'), os.environ))}")


async def _schedules(config: Config) -> AsyncIterator[Finding]:
    for name, schedule in config.schedules.items():
        subject = f"schedule {name}"
        if "discord" not in config.transports:
            yield Finding(subject, "Schedules run only on Discord.", is_failure=True)
        elif when := schedule.first_after(time.time()):
            yield Finding(subject, f"next run {when:%a %Y-%m-%d %H:%M:%S} {schedule.timezone}")


async def _voice(config: Config) -> AsyncIterator[Finding]:
    for program in config.voice.transcribe[:1]:
        if not shutil.which(config.path(program) if os.sep in program else program):
            raise SetupError(f"{program} in [voice] transcribe was not found, or can't be run.")
        yield Finding("voice", f"{program} transcribes")


async def _projects(config: Config) -> AsyncIterator[Finding]:
    async with open_machine(config) as machine:
        for name, table in config.all_projects.items():
            subject = "working folder" if name == DEFAULT_PROJECT else f"project {name}"
            agent = machine.agents.named(table.agent) or machine.agents.default
            if agent.config.urls:
                yield Finding(subject, "the host's")
                continue
            try:
                gives_worktrees = await machine.workspace.check(name)
                removed = await machine.workspace.removed_by_hand(name)
            except WorkspaceError as error:
                yield Finding(subject, str(error), is_failure=True)
                continue
            root = machine.workspace.projects[name].root
            how = "a worktree for each conversation" if gives_worktrees else "shared by all"
            yield Finding(subject, f"{root}, {how}")
            try:
                if base := await machine.workspace.probe_remote(name):
                    yield Finding("base", f"{base.remote}/{base.name} can be fetched")
            except WorkspaceError as error:
                yield Finding("base", f"In {root}, fetch failed: {cause(error)}.", is_warning=True)
            if await _lacks_git_identity(Git(root, agent.environment)):
                remedy = "As the agent's user, set user.name and user.email with `git config`."
                yield Finding("git", f"The agent can't commit in {root}. {remedy}", is_warning=True)
            for tree in removed:
                remedy = (
                    "Its thread's next message restores it, or `git worktree prune` forgets it."
                )
                yield Finding("worktree", f"{tree} was removed by hand. {remedy}", is_failure=True)


async def _lacks_git_identity(git: Git) -> bool:
    if not (shutil.which("git") and git.is_in_a_repository()):
        return False
    roles = ("GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT")
    return not all([await git.text("var", each, accept=(0, 128)) for each in roles])


async def _disk(config: Config) -> AsyncIterator[Finding]:
    async with open_machine(config) as machine:
        layout = machine.layout
    if machine.local_agents:
        parts = (layout.worktrees, layout.checkpoints, layout.cache)
        sizes = [await asyncio.to_thread(disk_use, each) / 2**20 for each in parts]
        used = (f"{each.name} {size:,.1f} MiB" for each, size in zip(parts, sizes, strict=True))
        yield Finding("disk", f"{', '.join(used)}, in {layout.home}")


async def _sandbox(config: Config) -> AsyncIterator[Finding]:
    confined = []
    async with open_machine(config) as machine:
        for agent in machine.local_agents:
            confinement = machine.confinement(agent)
            is_open = f"Off for {agent.name}, which can read all that this user can"
            if not confinement.is_wanted:
                yield Finding("sandbox", f"{is_open}. Remove sandbox = false to change that.")
            elif not (obstacle := await machine.sandbox_obstacle(agent)):
                confined.append(agent.name)
            elif not confinement.is_required:
                yield Finding("sandbox", f"{is_open}, as {obstacle}", is_warning=True)
            else:
                yield Finding("sandbox", unconfined_refusal(agent, obstacle), is_failure=True)
    if confined:
        from kirocord.workspace.landlock import missing_protections

        yield Finding("sandbox", f"on, for {', '.join(confined)}")
        for missing in missing_protections():
            problem = f"This kernel is too old to keep an agent from {missing}."
            yield Finding("sandbox", problem, is_warning=True)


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

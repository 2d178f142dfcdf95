"""What `kirocord doctor` finds out about the agents, by opening a session on each."""

import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress

from kirocord.agents.catalog import explained
from kirocord.agents.profiles import Agent
from kirocord.chat.access import idle_globs, permitted_modes
from kirocord.cli import process
from kirocord.cli.machine import open_machine
from kirocord.config.schema import Config
from kirocord.errors import Finding, SetupError
from kirocord.markup import clip
from kirocord.masking import Secrets
from kirocord.models.globs import matches
from kirocord.models.offer import Naming, Offer
from kirocord.models.pins import Pin
from kirocord.workspace.base import UnavailableError, Workspace, WorkspaceError
from kirocord_acp import events
from kirocord_acp.catalog import Setting
from kirocord_acp.errors import AgentError
from kirocord_acp.session import Session
from kirocord_acp.tools import plain_words_of
from kirocord_acp.transports.greeting import printable

_PROMPT_WITH_NO_FILE = "This checks that you can answer. Use no tools, and reply: ready"


async def examine(config: Config, *, with_prompt: bool) -> AsyncIterator[Finding]:
    """Open a session on each agent and host, and check the models that the configuration names."""
    offers = {}
    secrets = process.secrets_in(config)
    async with open_machine(config.for_the_terminal()) as machine:
        for agent in machine.agents:
            for url in agent.config.urls or [""]:
                subject = f"agent {agent.key}".strip()
                if url:
                    subject += f" at {printable(url)}"
                try:
                    async with machine.trial_session(agent, secrets, url) as (session, workspace):
                        models = session.catalog.choices[Setting.MODEL]
                        offers[agent.name.casefold()] = Offer(models, _naming(config), agent.name)
                        yield Finding(subject, f"it opens a session, with {len(models)} models")
                        if agent.preset.retired and matches(
                            session.program, [agent.preset.retired]
                        ):
                            yield _retired(subject, agent, session)
                        if with_prompt:
                            yield await _try_a_prompt(subject, agent, session, workspace, secrets)
                except SetupError as error:
                    yield Finding(subject, str(error), is_failure=True)
        if len(offers) == len(machine.agents):
            for finding in _configured_models(config, offers):
                yield finding


class _OneCommandListener:
    """Collects a turn's text, and allows one command and nothing else."""

    def __init__(self, words: list[str]) -> None:
        self.text = ""
        self._words = words

    def hear(self, event: events.Event) -> None:
        """Collect the answer."""
        if isinstance(event, events.Text):
            self.text += event.text

    async def permit(self, request: events.PermissionRequest) -> events.PermissionOption | None:
        """Allow the one command."""
        # Some agents' titles are all that they say of a command.
        words = plain_words_of(request.tool.command or request.tool.title)
        return request.once(allow=bool(words) and words == self._words)

    async def ask(self, question: events.Question) -> None:
        """Decline every question."""


async def _try_a_prompt(
    subject: str, agent: Agent, session: Session, workspace: Workspace, secrets: Secrets
) -> Finding:
    """Have the agent run `cat` on a file of the bot's, which shows that its tools work."""
    words = f"kirocord-{uuid.uuid4().hex[:8]}"
    key = f"doctor {words}"
    try:
        path = await workspace.save(session.site, "check.txt", f"{words}\n".encode(), key)
    except UnavailableError:
        answer = await _answer_to(_PROMPT_WITH_NO_FILE, [], agent, session)
        return Finding(subject, f"it answers: {clip(secrets.mask(answer), 80)}")
    except WorkspaceError as error:
        raise SetupError(f"A file for it to read could not be made: {error}.") from error
    try:
        prompt = f"This checks your tools. Run exactly `cat {path}`, and reply with its output."
        answer = await _answer_to(prompt, ["cat", path], agent, session)
    finally:
        with suppress(WorkspaceError):
            await workspace.forget(session.site, key)
    if words in answer:
        return Finding(subject, f"it runs a command, and answers: {clip(secrets.mask(answer), 80)}")
    problem = "It did not read the file that it was asked to `cat`, so its tools may not work here."
    return Finding(
        subject, f"{problem} It answers: {clip(secrets.mask(answer), 200)}", is_warning=True
    )


async def _answer_to(prompt: str, command: list[str], agent: Agent, session: Session) -> str:
    """Send a prompt, in the mode that a conversation would start in."""
    listener = _OneCommandListener(command)
    offered = session.catalog.choices[Setting.MODE]
    modes = permitted_modes(agent, Pin(), session.catalog.current[Setting.MODE], offered)
    try:
        if mode := next((each.value for each in modes if offered.get(each.value)), ""):
            await session.choose(Setting.MODE, mode)
        await session.switch_off_auto_approval()
        await session.prompt([events.Text(prompt)], listener)
    except AgentError as error:
        raise SetupError(f"It doesn't answer: {explained(error, agent)}") from error
    if not (listener.text.strip() or command):
        raise SetupError("Its answer is empty. Try it in `kirocord console`.")
    return listener.text


def _retired(subject: str, agent: Agent, session: Session) -> Finding:
    problem = f"It is {session.program}, a package that is no longer maintained."
    remedy = f"Uninstall it, and install the new one {agent.preset.install}."
    return Finding(subject, f"{problem} {remedy}", is_warning=True)


def _naming(config: Config) -> Naming:
    try:
        return config.alias_file().naming
    except SetupError:
        return Naming()


def _configured_models(config: Config, offers: dict[str, Offer]) -> Iterator[Finding]:
    for problem in idle_globs(config.models, offers.values()):
        yield Finding("models", problem, is_warning=True)
    for name, table in config.named_models().items():
        model, _, agent = name.rpartition("@")
        is_qualified = (offer := offers.get(agent.casefold())) and offer.resolve(model)
        if not (is_qualified or any(each.resolve(name) for each in offers.values())):
            remedy = f"in [{table}] is none of the agent's. `kirocord models` lists them."
            yield Finding("models", f"{name} {remedy}", is_failure=True)

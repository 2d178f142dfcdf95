"""`run`, which lists and runs the agent's own commands, prompts and skills."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from kirocord.chat.choices.settings import Settings
from kirocord.chat.command import Call, Command, Form, Group, Option
from kirocord.chat.outcomes import NotAllowed
from kirocord.chat.ports import MAX_LABEL, Entry, Reply
from kirocord.chat.table import Feature
from kirocord.entities import Intent, Place, TurnOptions
from kirocord.markup import as_many_as_fit, clip, code, dotted, plain
from kirocord.models.names import bare, name_in
from kirocord_acp.catalog import Choice

# Those that would get round the bot's own rules, each with the bot's command for that.
_REPLACED = {
    **dict.fromkeys(("model", "models"), "model"),
    **dict.fromkeys(("effort", "reasoning"), "effort"),
    **dict.fromkeys(("mode", "modes", "approvals"), "mode"),
    **dict.fromkeys(("agent", "agents"), "agent"),
    **dict.fromkeys(("quit", "exit", "q"), "release"),
    # Kiro V2 goes on after this one's prompt has returned.
    "compact": "compact",
}


@dataclass(frozen=True)
class AgentCommandsFeature(Feature):
    """Passes on those of the agent's commands that a person may run."""

    _settings: Settings

    def commands(self) -> Iterator[Command]:
        name = Option("name", "The command, prompt or skill", Form.WORD, suggest=self._complete)
        options = (name, Option("arguments", "What to give it"))
        yield Command("run", "Run an agent's command", Group.WORK, self._run, options)

    async def _run(self, call: Call) -> Reply | None:
        prefix = call.outlet.prefix
        if not call["name"]:
            return _listing(self._permitted(call), prefix)
        typed = bare(name_in(call["name"]))
        name = typed.removeprefix("/").casefold()
        if name in _REPLACED:
            instead = code(prefix + _REPLACED[name])
            text = f"{code(typed)} is not passed on to the agent. Use {instead}."
            return Reply(text, is_private=True)
        command = next((e for e in self._offered(call.place) if e.id.casefold() == name), None)
        if not command:
            text = (
                f"{code(typed)} is not supported — send '{prefix}run' to list the agent's commands."
            )
            return Reply(text, is_private=True)
        if command not in self._permitted(call):
            return call.reply(NotAllowed(command.id))
        # That is how Codex names a skill.
        text = command.id if command.id.startswith("$") else f"/{command.id}"
        return await call.submit(call["arguments"], TurnOptions(Intent.COMMAND, command=text))

    async def _complete(self, call: Call, typed: str) -> Iterable[Entry]:
        text = typed.strip("/ ").casefold()
        fitting = [each for each in self._permitted(call) if text in each.id.casefold()]
        fitting.sort(key=lambda each: each.id.casefold().index(text))
        return (
            Entry(clip(dotted([each.id, each.description]), MAX_LABEL), each.id)
            for each in fitting
            if len(each.id) <= MAX_LABEL
        )

    def _offered(self, place: Place) -> list[Choice]:
        if not (agent := self._settings.agent(self._settings.pins(place))):
            return []
        commands = self._settings.agent_commands(place, agent)
        return [each for each in commands if each.id.casefold() not in _REPLACED]

    def _permitted(self, call: Call) -> list[Choice]:
        offered = self._offered(call.place)
        agent = self._settings.agent(self._settings.pins(call.place))
        if call.person.is_owner or not agent:
            return offered
        return [each for each in offered if not agent.is_owner_command(each.id)]


def _listing(commands: Sequence[Choice], prefix: str) -> Reply:
    if not commands:
        return Reply("The agent has listed no commands of its own.", is_private=True)
    rows = (f"{code(each.id)} {plain(each.description, 60)}" for each in commands)
    heading = f"The agent's own commands, for {code(f'{prefix}run <name>')}:"
    return Reply("\n".join([heading, *as_many_as_fit(rows, len(commands), 40)]), is_private=True)

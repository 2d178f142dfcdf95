"""Which of the agent's own commands may be passed on, and for whom."""

from collections.abc import Iterable

from kirocord.chat.outcomes import NotAllowed, NotPassedOn
from kirocord.entities import Person
from kirocord.models.globs import matches
from kirocord_acp.catalog import Choice

# Those that would get round the bot's own rules, each with the bot's command for that.
_OURS = {
    **dict.fromkeys(("model", "models"), "model"),
    **dict.fromkeys(("effort", "reasoning"), "effort"),
    **dict.fromkeys(("mode", "modes", "approvals"), "mode"),
    **dict.fromkeys(("agent", "agents"), "agent"),
    **dict.fromkeys(("quit", "exit", "q"), "release"),
    # Kiro V2 goes on after this one's prompt has returned.
    "compact": "compact",
}


def offered(commands: Iterable[Choice], person: Person, for_owners: Iterable[str]) -> list[Choice]:
    """The commands that a person may run."""
    allowed = (each for each in commands if each.id.casefold() not in _OURS)
    return [each for each in allowed if person.is_owner or not matches(each.id, for_owners)]


def check(
    typed: str, commands: Iterable[Choice], person: Person, for_owners: Iterable[str]
) -> str | NotAllowed | NotPassedOn:
    """The text that starts a command's prompt, or why there is none."""
    name = typed.removeprefix("/").casefold()
    if name in _OURS:
        return NotPassedOn(typed, _OURS[name])
    if not (found := next((each for each in commands if each.id.casefold() == name), None)):
        return NotPassedOn(typed)
    if not offered([found], person, for_owners):
        return NotAllowed(found.id)
    # That is how Codex names a skill.
    return found.id if found.id.startswith("$") else f"/{found.id}"

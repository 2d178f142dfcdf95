"""`scores`: how each model has done in a project."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

from kirocord.agents.profiles import Agents
from kirocord.chat.choices.defaults import project_of
from kirocord.chat.choices.settings import Settings
from kirocord.chat.command import Call, Command, Group
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.ports import Reply
from kirocord.chat.table import Feature
from kirocord.markup import as_many_as_fit, code, count, dotted, duration, plain
from kirocord.store.scores import DAYS, ENOUGH_TURNS, Score, Scores


@dataclass(frozen=True)
class ScoresFeature(Feature):
    """Reports each model's recent turns. Of those that can be ranked, the cheapest is first."""

    _registry: Registry
    _scores: Scores
    _agents: Agents
    _settings: Settings

    def commands(self) -> Iterator[Command]:
        summary = "How each model has done here"
        yield Command("scores", summary, Group.COMPARE, self._report, is_read_only=True)

    async def _report(self, call: Call) -> Reply:
        await self._registry.settled(call.place)
        project = project_of(self._settings.pins(call.place))
        where = f" in {code(project)}" if len(self._settings.projects) > 1 else ""
        if not (scores := await self._scores.of(project)):
            return Reply(f"No model has run{where} in the last {DAYS} days.")
        rows = (_row(self._label(each), each) for each in sorted(scores, key=self._rank))
        heading = f"**Scores**{where}, last {DAYS} days"
        legend = f"Cost and time are medians. The cheapest is first, from {ENOUGH_TURNS} turns on."
        text = "\n\n".join([heading, *as_many_as_fit(rows, len(scores), 30, room=5000)])
        return Reply(text, small_print=(legend,))

    def _label(self, score: Score) -> str:
        if agent := self._agents.get(score.agent):
            return agent.label(score.model)
        return f"{score.model}@{score.agent}"

    def _rank(self, score: Score) -> tuple[bool, float, float, str]:
        if not score.is_telling:
            return True, 0, 0, self._label(score)
        return False, score.cost.credits or inf, score.cost.usd or inf, self._label(score)


def _row(model: str, score: Score) -> str:
    def share(number: int, what: str) -> str:
        if number:
            return f"{number} {what} ({number / score.turns:.0%})"
        return f"0 {what}"

    heading = f"**{plain(model, 100)}** · {count(score.turns, 'turn')}"
    if not score.is_telling:
        heading += ", unranked"
    usual = [str(score.cost)]
    if score.seconds is not None:
        usual.append(duration(score.seconds))
    outcomes = [share(score.failed, "failed"), share(score.taken_back, "undone or retried")]
    lines = [heading, dotted(usual), dotted(outcomes)]
    if score.decided:
        lines.append(f"won {score.won} of {count(score.decided, 'comparison')}")
    return "\n".join(filter(None, lines))

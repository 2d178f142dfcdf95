"""`scores`: how each model has done in a project, and which one it should use."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from kirocord import amounts
from kirocord.agents.profiles import Agents
from kirocord.amounts import median_of
from kirocord.chat.actions import Action
from kirocord.chat.choices.chooser import Chooser
from kirocord.chat.choices.defaults import project_of
from kirocord.chat.choices.settings import Settings
from kirocord.chat.choices.switch import Switch
from kirocord.chat.command import Access, Call, Command, Group
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.outcomes import SwitchRequest
from kirocord.chat.ports import Button, Reply, Style
from kirocord.chat.table import ButtonHandler, Feature
from kirocord.markup import as_many_as_fit, clip, code, count, dotted, duration, plain
from kirocord.models.evidence import PASSED, Entrant, Evidence, ModelKey, TurnFigures, Verdict
from kirocord.models.offer import handle_of
from kirocord.store.scores import DAYS, Scores
from kirocord_acp.catalog import Setting

_USE = Action("default")
# With the action and an agent's name, that still fits a button's id.
_HANDLE_ROOM = 90
_MAX_RECORDS = 6
_NO_VERDICT = "**Verdict: too close to call.** The data doesn't set any model apart yet."
_LEGEND = (
    f"Rows cover {DAYS} days. Records and the verdict cover the project's whole history, and a "
    "verdict needs 95% confidence."
)


@dataclass(frozen=True)
class ScoresFeature(Feature):
    """Reports each model's recent turns, the most used first, and ends with a verdict."""

    _registry: Registry
    _scores: Scores
    _agents: Agents
    _settings: Settings
    _chooser: Chooser

    def commands(self) -> Iterator[Command]:
        summary = "Which model does good work"
        yield Command("scores", summary, Group.COMPARE, self._report, is_read_only=True)

    def buttons(self) -> Iterator[ButtonHandler]:
        use = Command("model", "Follow a verdict", Group.COMPARE, _use, access=Access.CONTROL)
        yield ButtonHandler(_USE, use, ("model",))

    async def _report(self, call: Call) -> Reply:
        await self._registry.settled(call.place)
        project = project_of(self._settings.pins(call.place))
        where = f" in {code(project)}" if len(self._settings.projects) > 1 else ""
        turns, comparisons = await self._scores.recent(project)
        turns = _with_real_models(turns)
        evidence = await self._scores.older(project) + Evidence.of(turns, comparisons)
        paragraphs = [f"No model has run{where} in the last {DAYS} days."]
        if not evidence.ids:
            return Reply(paragraphs[0])
        if turns:
            paragraphs = [f"**Scores**{where}", *self._rows(turns, _losers_in(comparisons))]
        paragraphs += self._records(evidence)
        verdict = evidence.verdict(lambda key: bool(self._handle(call, key, evidence)))
        if not verdict:
            return Reply("\n\n".join([*paragraphs, _NO_VERDICT]), small_print=(_LEGEND,))
        winner = verdict.record.leader
        label = f"Make {clip(self._label(winner), 50)} the default"
        button = Button(label, _USE.on(self._handle(call, winner, evidence)), Style.SUGGESTED)
        text = "\n\n".join([*paragraphs, self._verdict_text(verdict)])
        return Reply(text, small_print=(_LEGEND,), buttons=(button,))

    def _rows(self, turns: Sequence[TurnFigures], losers: Collection[str]) -> list[str]:
        by_model = defaultdict(list)
        for turn in turns:
            by_model[turn.key].append(turn)
        ranked = sorted(by_model, key=lambda key: (-len(by_model[key]), key))
        rows = (_row(self._label(key), by_model[key], losers) for key in ranked)
        return as_many_as_fit(rows, len(ranked), 30, room=5000)

    def _records(self, evidence: Evidence) -> list[str]:
        if not (records := evidence.records()):
            return []
        lines = (
            f"{plain(self._label(each.leader), 60)} against {plain(self._label(each.other), 60)}: "
            f"**{each.wins} to {each.losses}**"
            for each in records
        )
        shown = as_many_as_fit(lines, len(records), _MAX_RECORDS)
        return ["\n".join(["**On the same tasks**", *shown])]

    def _verdict_text(self, verdict: Verdict) -> str:
        record = verdict.record
        leader = plain(self._label(record.leader), 100)
        other = plain(self._label(record.other), 100)
        claim = f"**Verdict: {leader} is {verdict.claim} than {other}.**"
        meetings = record.wins + record.losses
        if verdict.claim == "better":
            return f"{claim} It won {record.wins} of the {meetings} comparisons that had a winner."
        why = f"It cost less in {record.wins} of {meetings} pairs of turns."
        return f"{claim} {why} Nothing shows yet whose work is best."

    def _label(self, key: ModelKey) -> str:
        if agent := self._agents.get(key.agent):
            return agent.label(key.name)
        return f"{key.name}@{key.agent}"

    def _handle(self, call: Call, key: ModelKey, evidence: Evidence) -> str:
        """The name by which a model is picked, unless it is no longer on offer."""
        if not (agent := self._agents.get(key.agent)):
            return ""
        handle = handle_of(evidence.ids.get(key, key.name), f"@{agent.name}", _HANDLE_ROOM)
        switch = self._chooser.resolve(call.place, (), Setting.MODEL, handle)
        return handle if isinstance(switch, Switch) else ""


async def _use(call: Call) -> Reply:
    request = SwitchRequest(call.place.within(""), call.person, Setting.MODEL, call["model"])
    return call.reply(await call.switch(request))


def _with_real_models(turns: Sequence[TurnFigures]) -> list[TurnFigures]:
    """A turn that failed names no real model, so it gets the one that its id last stood for."""
    latest = {(each.agent, each.model): each.real_model for each in turns if each.real_model}
    if not latest:
        return list(turns)
    return [
        each._replace(real_model=each.real_model or latest.get((each.agent, each.model), ""))
        for each in turns
    ]


def _losers_in(comparisons: Sequence[Sequence[Entrant]]) -> set[str]:
    """The forks whose changes were left behind, as another was kept."""
    decided = (entrants for entrants in comparisons if any(each.is_kept for each in entrants))
    return {each.conversation for entrants in decided for each in entrants if not each.is_kept}


def _row(model: str, turns: Sequence[TurnFigures], losers: Collection[str]) -> str:
    heading = [f"**{plain(model, 100)}**", count(len(turns), "turn")]
    if failed := sum(each.has_failed for each in turns):
        heading.append(f"{failed} ended in an error")
    lines = [dotted(heading)]
    if outcomes := [each.check_outcome for each in turns if each.check_outcome]:
        lines.append(f"checks passed: {_share(outcomes.count(PASSED), len(outcomes))}")
    if changes := [each for each in turns if each.has_changes]:
        stayed = sum(not (each.is_taken_back or each.conversation in losers) for each in changes)
        lines.append(f"changes that stayed: {_share(stayed, len(changes))}")
        spent = amounts.total(each.spent for each in changes)
        if stayed and spent.reported():
            lines.append(f"each of those cost {spent.divided_by(stayed)}")
    if finished := [each for each in turns if each.has_finished]:
        cost = amounts.median(each.spent for each in finished)
        seconds = median_of(each.seconds for each in finished)
        lines.append(f"a usual turn: {dotted([str(cost), duration(seconds)])}")
    return "\n".join(lines)


def _share(number: int, out_of: int) -> str:
    return f"{number} of {out_of} ({number / out_of:.0%})"

"""Lists and switches settings: `model`, `effort`, `mode`, `agent`, `project` and `once`."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kirocord.amounts import Amounts
from kirocord.chat.actions import Action
from kirocord.chat.choices.chooser import Chooser
from kirocord.chat.choices.defaults import agent_key_of, project_of
from kirocord.chat.choices.settings import Settings
from kirocord.chat.choices.switch import Switch
from kirocord.chat.choices.wording import MAX_LISTED, time_left
from kirocord.chat.command import Access, Call, Command, Form, Group, Option, Syntax
from kirocord.chat.features.options import FILE, PROMPT, entry, setting_option
from kirocord.chat.outcomes import Listed, NeedsConversation, Switched, SwitchRequest
from kirocord.chat.ports import MAX_ENTRIES, Button, Menu, Reply
from kirocord.chat.table import ButtonHandler, Feature
from kirocord.entities import Intent, Place, TurnOptions
from kirocord.markup import as_many_as_fit, code, dotted, plain
from kirocord.models.pins import Source, TemporarySwitch
from kirocord.models.versions import family, newness
from kirocord.store.database import StoreError
from kirocord.store.scores import Scores
from kirocord_acp.catalog import SESSION_SETTINGS, Choice, Setting

_PICK = Action("pick")
_PAGE = Action("page")

_SUMMARIES = {
    Setting.EFFORT: "List or set the effort",
    Setting.MODE: "List or set the agent's mode",
    Setting.AGENT: "List or switch agents",
    Setting.PROJECT: "List or switch projects",
}
_SOURCES = {
    Source.CONVERSATION: "chosen here",
    Source.MEMBER: "chosen here",
    Source.CHANNEL: "chosen for this channel",
    Source.CHANNEL_DEFAULTS: "this channel's configured default",
    Source.PROJECT: "the project's default",
    Source.DEFAULT: "the configured default",
    Source.AGENT: "the agent's default",
    Source.MODE: "the configured model for this mode",
}
_DURATION = re.compile(r"(?:for\s+)?(?P<number>[0-9]{1,5})\s*(?P<unit>turn|minute|min)s?\.?")
# A display name may hold the word too, but then no number follows it.
_FOR = re.compile(r"(?<=\s)for\s(?=\s*[-+.]?\d)", re.IGNORECASE)


@dataclass(frozen=True)
class ChoosingFeature(Feature):
    """The commands that list or switch a setting, and the menu of a listing."""

    _settings: Settings
    _chooser: Chooser
    _scores: Scores

    def commands(self) -> Iterator[Command]:
        model = self._setting_command(Setting.MODEL, "List or switch models")
        duration = Option("for", "How long it lasts, such as 2 turns or 30 minutes")
        syntax = Syntax("[name] [for 2 turns]", _read_model_and_duration)
        yield replace(model, options=(*model.options, duration), syntax=syntax)
        for setting, summary in _SUMMARIES.items():
            yield self._setting_command(setting, summary)
        which = replace(setting_option(self._chooser, Setting.MODEL, Form.WORD), is_required=True)
        yield Command(
            "once",
            "One message on another model",
            Group.COMPARE,
            self._once,
            (which, PROMPT, FILE),
            access=Access.CONTROL,
            is_message=True,
        )

    def buttons(self) -> Iterator[ButtonHandler]:
        pick = Command("pick", "Switch by a menu", Group.CHOOSE, self._pick, access=Access.CONTROL)
        page = Command("page", "Turn a listing's page", Group.CHOOSE, self._turn_page)
        yield ButtonHandler(_PICK, pick, ("setting", "page"))
        yield ButtonHandler(_PAGE, page, ("setting", "page"))

    def _setting_command(self, setting: Setting, summary: str) -> Command:
        name = replace(setting_option(self._chooser, setting), name="name")
        handler = partial(self._list_or_switch, setting)
        return Command(setting.value, summary, Group.CHOOSE, handler, (name,), setting=setting)

    async def _list_or_switch(self, setting: Setting, call: Call) -> Reply:
        temporary = parse_duration(call["for"])
        if call["for"] and not (call["name"] and temporary):
            example = code(f"{call.outlet.prefix}model opus for 2 turns")
            text = f"That takes a model and a whole number of turns or minutes: {example}"
            return Reply(text, is_private=True)
        if not call["name"]:
            return await self._listing(call, setting)
        if temporary and not call.place.conversation:
            return call.reply(NeedsConversation())
        request = SwitchRequest(call.place, call.person, setting, call["name"], temporary=temporary)
        return call.reply(await call.switch(request))

    async def _once(self, call: Call) -> Reply | None:
        switch = self._chooser.resolve(call.place, [call.person], Setting.MODEL, call["model"])
        if not isinstance(switch, Switch):
            return call.reply(switch)
        model = self._chooser.full_name(call.place, switch)
        return await call.submit(call["prompt"], TurnOptions(Intent.ONCE, model))

    async def _pick(self, call: Call) -> Reply:
        setting = Setting(call["setting"])
        request = SwitchRequest(call.place, call.person, setting, call.picked[0], is_exact=True)
        outcome = await call.switch(request)
        if not isinstance(outcome, Switched):
            return call.reply(outcome)
        call.outlet.say(call.place, call.reply(outcome))
        return await self._turn_page(call)

    async def _turn_page(self, call: Call) -> Reply:
        reply = await self._listing(call, Setting(call["setting"]), int(call["page"] or 0))
        return replace(reply, is_update=bool(reply.menu))

    async def _listing(self, call: Call, setting: Setting, page: int = 0) -> Reply:
        usual_costs = await self._usual_costs(call.place) if setting is Setting.MODEL else {}
        listed = self._chooser.listing(call.place, setting)
        if not isinstance(listed, Listed):
            return call.reply(listed)
        lines = [self._current_line(call.place, listed)]
        if listed.missing:
            what = "available" if setting in SESSION_SETTINGS else "configured"
            lines.append(f"{code(listed.missing)} is no longer {what}.")
        lines += ["available:", *_rows(listed, usual_costs)]
        if listed.other_agents:
            agents = ", ".join(map(code, listed.other_agents))
            lines.append(f"other agents, as {code('model@agent')}: {agents}")
        reply = Reply("\n".join(lines))
        if any(choice.rate for choice in listed.offer.visible):
            reply = replace(reply, small_print=("× is the rate at which a model uses credits",))
        return _with_menu(reply, listed, page)

    def _current_line(self, place: Place, listed: Listed) -> str:
        current = code(listed.pin.value) if listed.pin.value else "not reported"
        why = _SOURCES[listed.pin.source]
        temporary = self._settings.preferences(place).temporary_switch
        if temporary and listed.setting is Setting.MODEL:
            why = time_left(temporary)
        elif listed.is_for_channel:
            why += ", for new threads"
        return f"{listed.setting}: **{current}** ({why})"

    async def _usual_costs(self, place: Place) -> dict[str, Amounts]:
        """By id, the models that have run often enough in this project to know their cost."""
        pins = self._settings.pins(place)
        try:
            costs = await self._scores.usual_costs(project_of(pins))
        except StoreError:
            return {}
        return {key.name: cost for key, cost in costs.items() if key.agent == agent_key_of(pins)}


def parse_duration(text: str) -> TemporarySwitch | None:
    """Read `2 turns` or `30 minutes`."""
    found = _DURATION.fullmatch(text.strip().casefold())
    if not (found and (number := int(found["number"]))):
        return None
    now = time.time()
    if found["unit"] == "turn":
        return TemporarySwitch(now, turns=number)
    return TemporarySwitch(now, until=now + 60 * number)


def _read_model_and_duration(text: str) -> dict[str, str]:
    name, *duration = _FOR.split(text, maxsplit=1)
    return {"name": name.strip(), "for": "".join(duration).strip()}


def _with_menu(reply: Reply, listed: Listed, page: int) -> Reply:
    """A listing with one page of its menu, and arrows if there are more."""
    setting = listed.setting
    choices = listed.offer.visible
    if not choices:
        return reply
    last_page = (len(choices) - 1) // MAX_ENTRIES
    page = min(max(page, 0), last_page)
    on_page = choices[page * MAX_ENTRIES : (page + 1) * MAX_ENTRIES]
    placeholder = f"Switch the {setting}"
    if last_page:
        placeholder += f" (page {page + 1} of {last_page + 1})"
        previous = Button("‹ Previous", _PAGE.on(setting, page - 1), is_enabled=page > 0)
        following = Button("Next ›", _PAGE.on(setting, page + 1), is_enabled=page < last_page)
        reply = replace(reply, buttons=(previous, following))
    entries = tuple(entry(choice, listed.offer) for choice in on_page)
    return replace(reply, menu=Menu(_PICK.on(setting, page), placeholder, entries))


def _rows(listed: Listed, usual_costs: Mapping[str, Amounts]) -> list[str]:
    """A row for each choice, with a blank line between two families of models."""
    choices = listed.offer.visible
    groups = _by_family(choices) if listed.setting is Setting.MODEL else [choices]
    rows: list[str] = []
    for group in filter(None, groups):
        group_rows = [_row(each, listed, usual_costs.get(each.id)) for each in group[:MAX_LISTED]]
        if rows:
            group_rows[0] = f"\n{group_rows[0]}"
        rows += group_rows
        if len(rows) >= MAX_LISTED:
            break
    return as_many_as_fit(rows, len(choices), MAX_LISTED)


def _by_family(models: Sequence[Choice]) -> list[Sequence[Choice]]:
    """Each family of models together, its newest first. Those with no kin come first."""
    families: dict[str, list[Choice]] = {}
    for model in models:
        families.setdefault(family(model.id), []).append(model)
    groups: list[Sequence[Choice]] = [[kin[0] for kin in families.values() if len(kin) == 1]]
    for name, kin in families.items():
        if name:
            kin.sort(key=lambda model: newness(model.id), reverse=True)
        if len(kin) > 1:
            groups.append(kin)
    return groups


def _row(choice: Choice, listed: Listed, usual: Amounts | None) -> str:
    facts = [plain(listed.offer.stands_for(choice), 30)]
    if choice.rate is not None:
        facts.append(f"{choice.rate:g}×")
    facts += [plain(alias, 30) for alias in listed.offer.aliases_of(choice)[:3]]
    if usual and (spent := usual.in_main_unit()):
        facts.append(f"{spent} a turn")
    row = f"{code(choice.id)} {dotted(facts)}".rstrip()
    if choice.id == listed.pin.value:
        return f"✅ **{row}**"
    return row

"""Opens a conversation that goes on from another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kirocord.chat.choices.defaults import agent_key_of
from kirocord.chat.choices.settings import Settings
from kirocord.chat.choices.switch import Switch
from kirocord.chat.conversation.conversation import Conversation
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.conversation.titles import fingerprint, title_of
from kirocord.chat.features.compare import wording as words
from kirocord.chat.features.compare.wording import Forked
from kirocord.chat.outcomes import CannotError
from kirocord.chat.turns.folders import ConversationFolders
from kirocord.chat.turns.locations import Locations
from kirocord.chat.turns.prompt import MAX_RECAP
from kirocord.entities import Message, Person, Place
from kirocord.masking import Secrets
from kirocord.models.pins import Pins
from kirocord.store.database import Statement
from kirocord.store.state import Fork, Location, Preferences, State
from kirocord.store.store import Store
from kirocord.workspace.base import NoRepositoryError, UnavailableError, fork_site
from kirocord_acp.catalog import Setting
from kirocord_acp.session import SessionRef


@dataclass(frozen=True)
class ForkPoint:
    """The conversation that forks are made from, its folder, and a checkpoint of that."""

    place: Place
    location: Location
    is_in_a_repository: bool
    snapshot: str = ""


@dataclass(frozen=True)
class Forks:
    """Opens forks, which are ordinary conversations. Each is stored before its worktree is made."""

    _registry: Registry
    _store: Store
    _settings: Settings
    _locations: Locations
    _folders: ConversationFolders
    _secrets: Secrets

    async def fork(self, person: Person, switch: Switch | None, parent: Conversation) -> Forked:
        """Open a fork, and make its worktree. This is an exclusive job of its parent."""
        inherited = parent.preferences
        if switch:
            preferences = Preferences({**inherited.pins, **switch.pins})
            model = switch.label
        else:
            preferences = Preferences(inherited.chosen, temporary_switch=inherited.temporary_switch)
            model = self._settings.current(parent.place, Setting.MODEL)
        subject = await self._last_request(parent.place)
        point = await self.prepare(parent, [preferences.pins], subject)
        place = await self.open(point, preferences, model, Message("", person, subject))
        fork = self._registry.wake(place)
        make_worktree = partial(self._folders.ensure_worktree, fork, subject)
        await fork.run_exclusive(make_worktree, may_wait=True)
        return Forked(parent.outlet.link(place), model, shares_folder=not point.is_in_a_repository)

    async def prepare(self, parent: Conversation, pins: Sequence[Pins], title: str) -> ForkPoint:
        """Get a conversation's folder ready for forks with these pins, in an exclusive job."""
        location = await self._folders.prepare(parent, title)
        if not all(self._locations.reaches(agent_key_of(each), location) for each in pins):
            raise CannotError("that model's agent works on another machine than this folder's")
        if not parent.state.session:
            await parent.record(partial(_bound_to, location, location.agent))
        workspace = self._locations.workspace(location)
        try:
            snapshot = await workspace.checkpoint(location.site, parent.place.key)
        except (NoRepositoryError, UnavailableError):
            return ForkPoint(parent.place, location, is_in_a_repository=False)
        return ForkPoint(parent.place, location, is_in_a_repository=True, snapshot=snapshot)

    async def open(
        self,
        point: ForkPoint,
        preferences: Preferences,
        model: str,
        request: Message,
        noting: Callable[[Place], Statement] | None = None,
    ) -> Place:
        """Open a fork's thread and store it. In a comparison, the request is its first message.

        `noting` gives a further statement for the write that stores the fork.
        """
        parent = point.place
        outlet = self._registry.outlet(parent)
        text = self._secrets.mask(request.text)
        title = title_of(text, model)
        place = await outlet.open_thread(parent, title)
        parents_state = await self._store.conversations.state(parent)
        fork = Fork(parent, model, snapshot=point.snapshot)
        site = point.location.site
        if point.is_in_a_repository:
            fork = replace(fork, origin=point.location)
            site = fork_site(site.project, place.key)
        state = State(
            fork=fork, has_prompted=True, notes=parents_state.notes, titles=(fingerprint(title),)
        )
        state = _bound_to(point.location, agent_key_of(preferences.pins), state).with_worktree(site)
        also = self._store.turns.quoting(parent, parents_state.recap_after, place, MAX_RECAP)
        if noting:
            also.append(noting(place))
        messages = [replace(request, origin="")] if preferences.comparison else []
        intro = words.forked_from(
            outlet.link(parent), fork, request.author, text if messages else ""
        )
        if not await outlet.is_public(parent):
            # The ping is what lets them into a private thread.
            intro = replace(intro, ping=(request.author,))
        outlet.say(place, intro)
        joined = replace(preferences, is_joined=True)
        await self._registry.wake(place).start_over(lambda _: state, messages, also, joined)
        return place

    async def _last_request(self, place: Place) -> str:
        """What a conversation was last asked."""
        for turn in await self._store.turns.latest(place, 1):
            text = await self._store.turns.text_of(turn)
            if text and text.messages:
                return text.messages[0].text
        return "fork"


def _bound_to(location: Location, agent: str, state: State) -> State:
    """A state whose first session opens on the host that has this folder."""
    session = SessionRef("", location.host) if location.host else None
    return replace(state, session=session, session_of=(agent, location.site.project))

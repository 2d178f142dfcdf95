"""Makes the parts of `chat`, and gives each what it uses."""

from collections.abc import Mapping
from dataclasses import dataclass

from kirocord.agents.launchers import LocalLauncher, RemoteLauncher
from kirocord.agents.profiles import Agents
from kirocord.chat.approvals.pending import PendingRequests
from kirocord.chat.budget import Budget
from kirocord.chat.choices.chooser import Chooser
from kirocord.chat.choices.defaults import Defaults
from kirocord.chat.choices.offers import Offers
from kirocord.chat.choices.settings import Settings
from kirocord.chat.conversation.overheard import OverheardMessages
from kirocord.chat.conversation.registry import Registry
from kirocord.chat.conversation.switching import Switching
from kirocord.chat.features.agent_commands import AgentCommandsFeature
from kirocord.chat.features.changes.diffs import Diffs
from kirocord.chat.features.changes.feature import ChangesFeature
from kirocord.chat.features.changes.history import History
from kirocord.chat.features.checks.checks import Checks
from kirocord.chat.features.checks.escalation import Escalation
from kirocord.chat.features.checks.feature import ChecksFeature
from kirocord.chat.features.choosing import ChoosingFeature
from kirocord.chat.features.compare.comparisons import Comparisons
from kirocord.chat.features.compare.feature import CompareFeature
from kirocord.chat.features.compare.forks import Forks
from kirocord.chat.features.compare.keeping import Keeping
from kirocord.chat.features.compare.results import CandidateResults
from kirocord.chat.features.compare.spending import ComparisonBudget
from kirocord.chat.features.compare.summary import Summaries
from kirocord.chat.features.files import FilesFeature
from kirocord.chat.features.handoff import HandoffFeature
from kirocord.chat.features.help import HelpFeature
from kirocord.chat.features.reports.activity import Activity
from kirocord.chat.features.reports.scores import ScoresFeature
from kirocord.chat.features.reports.status import StatusFeature
from kirocord.chat.features.reports.threads import ThreadsFeature
from kirocord.chat.features.reports.usage import UsageFeature
from kirocord.chat.features.responding import RespondingFeature
from kirocord.chat.features.review import ReviewFeature
from kirocord.chat.features.shipping.feature import ShippingFeature
from kirocord.chat.features.shipping.requests import ShipRequests
from kirocord.chat.features.shipping.ships import Ships
from kirocord.chat.features.talking import TalkingFeature
from kirocord.chat.features.unsettled import UnsettledRewrites
from kirocord.chat.hub import Hub
from kirocord.chat.ports import Meter
from kirocord.chat.table import CommandTable, Feature
from kirocord.chat.turns.answer_files import AnswerFiles
from kirocord.chat.turns.attempts import Attempts
from kirocord.chat.turns.changes import ChangeTracker
from kirocord.chat.turns.folders import ConversationFolders
from kirocord.chat.turns.locations import Locations
from kirocord.chat.turns.overrides import Overrides
from kirocord.chat.turns.runner import Runner
from kirocord.chat.turns.sessions import Sessions
from kirocord.chat.turns.voice import VoiceMessages
from kirocord.concurrency import Signal
from kirocord.config.aliases import AliasFile
from kirocord.config.live import LiveConfig
from kirocord.entities import Place
from kirocord.masking import Secrets
from kirocord.store.store import Store
from kirocord.workspace.transcriber import Transcriber
from kirocord_acp.pool import Pool


@dataclass(frozen=True)
class Foundation:
    """What `chat` is built on."""

    config: LiveConfig
    agents: Agents
    launchers: Mapping[str, LocalLauncher | RemoteLauncher]
    pool: Pool
    aliases: AliasFile
    offers: Offers
    store: Store
    secrets: Secrets
    meter: Meter
    transcriber: Transcriber


@dataclass(frozen=True)
class Chat:
    """What a transport is given."""

    hub: Hub
    table: CommandTable
    store: Store


def build_chat(base: Foundation) -> Chat:
    """Make the core and the features."""
    core = _Core(base)
    features = _features(base, core)
    hub = Hub(
        core.registry,
        base.store.conversations,
        core.settings,
        core.switching,
        core.requests,
        core.overheard,
        features,
        base.secrets,
    )
    return Chat(hub, CommandTable(features), base.store)


class _Core:
    """The parts that know no feature."""

    def __init__(self, base: Foundation) -> None:
        config = base.config
        store = base.store
        self.conversation_changed: Signal[Place] = Signal()
        self.overheard = OverheardMessages()
        self.requests = PendingRequests(self.conversation_changed.emit)
        self.budget = Budget(config, store.ledger)

        defaults = Defaults(config, base.agents, base.offers, store.conversations)
        self.settings = Settings(base.agents, base.offers, defaults, base.pool)
        self.chooser = Chooser(config, base.agents, base.offers, defaults, self.settings)

        self.locations = Locations(base.agents, base.launchers, self.settings)
        self.folders = ConversationFolders(self.locations, base.pool, base.secrets)
        self.tracker = ChangeTracker(self.locations, store.turns)
        self.sessions = Sessions(
            base.pool, base.agents, self.settings, self.locations, self.folders, self.tracker
        )

        attempts = Attempts(
            config, self.sessions, store.turns, self.requests, base.secrets, base.meter
        )
        self.overrides = Overrides(config, base.offers, self.settings, self.chooser)
        files = AnswerFiles(self.locations, base.secrets)
        runner = Runner(
            attempts,
            self.overrides,
            self.tracker,
            VoiceMessages(base.transcriber, base.secrets),
            files,
            self.budget,
            base.secrets,
            base.meter,
        )
        self.registry = Registry(
            store,
            self.settings,
            self.sessions,
            runner,
            self.tracker,
            base.secrets,
            self.conversation_changed.emit,
        )
        config.access_changed.connect(self.registry.recheck_queues)
        self.switching = Switching(config, self.registry, self.chooser, self.sessions, base.meter)


def _features(base: Foundation, core: _Core) -> list[Feature]:
    """All features. Under each heading, `help` lists their commands in this order."""
    store = base.store
    diffs = Diffs(store.turns, core.locations, base.secrets)
    checks = _checks(base, core)
    summaries = Summaries(core.registry, store, core.requests, core.locations, checks)
    results = CandidateResults(store, summaries, diffs)
    unsettled = UnsettledRewrites(core.registry, store, core.locations, core.tracker)
    requests = ShipRequests(store.turns, base.secrets)
    ships = Ships(core.registry, store, core.locations, requests, checks, unsettled, base.secrets)
    activity = Activity(core.registry, core.requests, ships)
    features = [
        unsettled,
        ChoosingFeature(core.settings, core.chooser, store.scores),
        _changes_feature(base, core, diffs, results, unsettled),
        ChecksFeature(checks, core.folders, core.budget),
        ShippingFeature(ships, core.locations, core.budget),
        _compare_feature(base, core, checks, summaries, results, unsettled),
        ReviewFeature(store.turns, core.chooser, core.budget, core.locations, diffs, results),
        ScoresFeature(core.registry, store.scores, base.agents, core.settings, core.chooser),
        HandoffFeature(store.conversations, store.turns, core.sessions, checks, base.secrets),
        TalkingFeature(core.registry, core.settings, core.chooser, core.budget),
        RespondingFeature(),
        FilesFeature(store.conversations, core.locations, base.secrets),
        AgentCommandsFeature(core.settings),
        StatusFeature(
            core.registry,
            store.conversations,
            core.settings,
            core.chooser,
            activity,
            core.locations,
            diffs,
            base.aliases,
            base.config,
        ),
        ThreadsFeature(store, core.chooser, core.requests, activity),
        UsageFeature(core.registry, store.ledger, core.budget, core.sessions),
    ]
    return [*features, HelpFeature(features)]


def _checks(base: Foundation, core: _Core) -> Checks:
    escalation = Escalation(
        base.config, core.registry, core.settings, core.chooser, core.overrides, core.budget
    )
    checks = Checks(
        core.registry,
        base.store,
        core.locations,
        core.tracker,
        escalation,
        base.secrets,
        core.conversation_changed.emit,
    )
    core.registry.turn_ended.connect(checks.after_turn)
    return checks


def _changes_feature(
    base: Foundation,
    core: _Core,
    diffs: Diffs,
    results: CandidateResults,
    unsettled: UnsettledRewrites,
) -> Feature:
    store = base.store
    history = History(
        store,
        core.locations,
        core.tracker,
        diffs,
        unsettled,
        base.secrets,
        core.conversation_changed.emit,
    )
    return ChangesFeature(
        core.registry,
        store,
        core.settings,
        core.chooser,
        core.budget,
        diffs,
        history,
        results,
        unsettled,
        base.secrets,
    )


def _compare_feature(
    base: Foundation,
    core: _Core,
    checks: Checks,
    summaries: Summaries,
    results: CandidateResults,
    unsettled: UnsettledRewrites,
) -> Feature:
    store = base.store
    forks = Forks(core.registry, store, core.settings, core.locations, core.folders, base.secrets)
    comparisons = Comparisons(core.registry, store, core.sessions, forks, summaries, checks)
    core.conversation_changed.connect(comparisons.note_change)
    keeping = Keeping(core.registry, store, core.locations, core.tracker, comparisons, unsettled)
    budget = ComparisonBudget(
        core.budget, store.scores, core.settings, core.chooser, core.overrides
    )
    return CompareFeature(
        core.chooser, core.overheard, forks, comparisons, keeping, results, budget
    )

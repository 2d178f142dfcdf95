"""The bot's figures, for Prometheus."""

from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from yarl import URL

from kirocord.chat.hub import Hub
from kirocord.chat.ports import Meter

_SECONDS = (0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120)


class PrometheusMeter(Meter):
    """A model's label is an id from the agent's catalog, never what somebody typed."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()

        def counter(name: str, description: str, *labels: str) -> Counter:
            return Counter(f"kirocord_{name}", description, labels, registry=registry)

        self._turns = counter("turns", "Turns that ended", "model", "outcome")
        self._switches = counter("switches", "Requests to switch", "setting", "status")
        self._credits = counter("credits", "Credits that the agent reported", "model")
        self._rate_limits = counter("discord_rate_limits", "429 answers from Discord")
        self._first_text = Histogram(
            "kirocord_first_text_seconds",
            "From a turn's start to the agent's first text",
            buckets=_SECONDS,
            registry=registry,
        )

    def watch(self, hub: Hub) -> None:
        """Add the gauges, which read the hub whenever they are asked."""
        gauges = {
            "queued_messages": ("Messages that wait for a turn", lambda: hub.load().queued),
            "pool_sessions": ("Agent processes, spares included", lambda: hub.load().sessions),
            "pool_busy_sessions": ("Agent processes in use", lambda: hub.load().busy_sessions),
            "pool_max_sessions": ("The bound on agent processes", lambda: hub.load().max_sessions),
        }
        for name, (description, read) in gauges.items():
            Gauge(f"kirocord_{name}", description, registry=self.registry).set_function(read)

        def is_reachable(agent: str, url: str) -> bool:
            return hub.load().hosts[agent][url]

        description = "Whether a host answers"
        labels = ("agent", "host")
        hosts = Gauge("kirocord_host_reachable", description, labels, registry=self.registry)
        for agent, urls in hub.load().hosts.items():
            for url in urls:
                public = URL(url).with_user(None).with_query(None)
                hosts.labels(agent, public).set_function(partial(is_reachable, agent, url))

    def turn_ended(self, model: str, result: str) -> None:
        self._turns.labels(model, result).inc()

    def switch_ended(self, setting: str, status: str) -> None:
        self._switches.labels(setting, status).inc()

    def first_text(self, seconds: float) -> None:
        self._first_text.observe(seconds)

    def spent(self, model: str, amount: float) -> None:
        self._credits.labels(model).inc(amount)

    def rate_limited(self) -> None:
        self._rate_limits.inc()

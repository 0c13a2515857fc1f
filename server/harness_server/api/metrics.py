"""The daemon's metrics, in Prometheus's format. Imported at the first scrape."""

from collections.abc import Iterable

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from harness_server.api.caller import Daemon


class _FixedCollector(Collector):
    def __init__(self, metrics: list[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterable[Metric]:
        return self._metrics


async def scrape(daemon: Daemon) -> bytes:
    store, totals = daemon.services.store, daemon.services.broadcaster.totals
    sessions = GaugeMetricFamily("harness_sessions", "Stored sessions.", labels=["status"])
    counts = dict.fromkeys(("idle", "running", "paused"), 0) | await store.count_by_status()
    for status, count in counts.items():
        sessions.add_metric([status], count)
    events = CounterMetricFamily("harness_events", "Events since the start.", labels=["type"])
    for kind, count in totals.events.items():
        events.add_metric([kind], count)
    tokens = CounterMetricFamily("harness_tokens", "Model tokens since the start.", labels=["kind"])
    for kind in ("input", "output", "cache_read", "cache_write"):
        tokens.add_metric([kind], getattr(totals.usage, f"{kind}_tokens"))
    cost = CounterMetricFamily("harness_cost_dollars", "Known cost since the start.", totals.cost)
    pending = await store.approvals.count_pending()
    approvals = GaugeMetricFamily("harness_pending_approvals", "Calls that wait.", pending)
    clients = GaugeMetricFamily("harness_clients", "Open connections.", len(daemon.access.connections))
    process = ProcessCollector(registry=None).collect()
    return generate_latest(_FixedCollector([*process, sessions, events, tokens, cost, approvals, clients]))

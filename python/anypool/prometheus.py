"""Every pool's stats, for `prometheus_client`."""

from collections.abc import Iterator

from . import _extras, _metrics
from ._metrics import Figures, Metric

_extras.require("prometheus", "prometheus_client")

from prometheus_client import Metric as Family  # noqa: E402
from prometheus_client.registry import Collector  # noqa: E402

__all__ = ["PoolCollector"]

_WAITS = {
    "_bucket": _metrics.WAIT_HISTOGRAM,
    "_count": _metrics.WAITED,
    "_sum": _metrics.WAIT_TIME,
}


def _fill(family: Family, by_suffix: dict[str, Metric], pools: dict[str, Figures]) -> Family:
    for pool, figures in pools.items():  # OpenMetrics wants one pool's samples side by side
        for suffix, metric in by_suffix.items():
            for labels, value in _metrics.series(metric, {pool: figures}):
                family.add_sample(family.name + suffix, labels, value)
    return family


def _family(metric: Metric, kind: str) -> Family:
    unit = "seconds" if metric.unit == "s" else ""
    return Family(f"anypool_{metric.name}", metric.description, kind, unit)


def _families(pools: dict[str, Figures]) -> Iterator[Family]:
    for metric in (*_metrics.LEVELS, _metrics.LONGEST_LEASE):
        yield _fill(_family(metric, "gauge"), {"": metric}, pools)
    for metric in _metrics.TOTALS:
        yield _fill(_family(metric, "counter"), {"_total": metric}, pools)
    yield _fill(_family(_metrics.WAIT_TIME._replace(name="wait"), "histogram"), _WAITS, pools)


class PoolCollector(Collector):
    """Reports all the process's pools, present and future, when it is scraped.

    Register it once: `prometheus_client.REGISTRY.register(PoolCollector())`.
    """

    def __init__(self) -> None:
        # Collector is a Protocol, which would otherwise put one of its own here at the first call.
        super().__init__()

    def describe(self) -> Iterator[Family]:
        """The metrics without their samples, by which a registry refuses a second collector."""
        return _families({})

    def collect(self) -> Iterator[Family]:
        """The metrics, from one snapshot of each pool."""
        return _families(_metrics.read())

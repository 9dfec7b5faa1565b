"""Every pool's stats, for `prometheus_client`."""

from collections.abc import Iterator

from . import _metrics as metrics
from ._reporting import switch
from ._util.extras import require_extra

require_extra("prometheus", "prometheus_client")

from prometheus_client import Metric as Family  # noqa: E402
from prometheus_client.registry import Collector  # noqa: E402

__all__ = ["PoolCollector"]

switch.allow_prometheus_directory()

_WAITS = {
    "_bucket": metrics.WAIT_HISTOGRAM,
    "_count": metrics.WAITED,
    "_sum": metrics.WAIT_TIME,
}


def _fill(
    family: Family, by_suffix: dict[str, metrics.Metric], pools: dict[str, metrics.Figures]
) -> Family:
    for pool, figures in pools.items():  # OpenMetrics wants one pool's samples side by side
        for suffix, metric in by_suffix.items():
            for labels, value in metrics.series(metric, {pool: figures}):
                family.add_sample(family.name + suffix, labels, value)
    return family


def _family(metric: metrics.Metric, kind: str) -> Family:
    unit = "seconds" if metric.unit == "s" else ""
    return Family(f"anypool_{metric.name}", metric.description, kind, unit)


def _families(pools: dict[str, metrics.Figures]) -> Iterator[Family]:
    for metric in (*metrics.LEVELS, metrics.LONGEST_LEASE):
        yield _fill(_family(metric, "gauge"), {"": metric}, pools)
    for metric in metrics.TOTALS:
        yield _fill(_family(metric, "counter"), {"_total": metric}, pools)
    yield _fill(_family(metrics.WAIT_TIME._replace(name="wait"), "histogram"), _WAITS, pools)


class PoolCollector(Collector):
    """Reports all the process's pools, present and future, when it is scraped.

    With `ANYPOOL_STATS_DIR` or `PROMETHEUS_MULTIPROC_DIR`, it reports every process that has the
    same directory.

    Register it once: `prometheus_client.REGISTRY.register(PoolCollector())`.
    """

    def __init__(self) -> None:
        # Collector is a Protocol. Without this method, the first call would install the Protocol's
        # own __init__ on this class.
        super().__init__()

    def describe(self) -> Iterator[Family]:
        """The metrics without their samples, by which a registry refuses a second collector."""
        return _families({})

    def collect(self) -> Iterator[Family]:
        """The metrics, with the pools of one name added up."""
        if directory := switch.named_directory():
            from ._reporting import service  # here, so that only those who publish pay for it

            return _families(service.figures(directory))
        return _families(metrics.read())

"""Every pool's stats, as OpenTelemetry's observable instruments."""

from functools import partial

from . import __version__
from . import _metrics as metrics
from ._util.arguments import wrong_type
from ._util.extras import require_extra

require_extra("otel", "opentelemetry")

from opentelemetry import metrics as api  # noqa: E402

__all__ = ["instrument"]

# OpenTelemetry has no observable histogram, so the waits go as the counters that make one.
_COUNTERS = *metrics.TOTALS, metrics.WAITED, metrics.WAIT_TIME, metrics.WAIT_HISTOGRAM
_ALL = *metrics.LEVELS, metrics.LONGEST_LEASE, *_COUNTERS


class _Observer:
    """Lets the instruments of one collection share one snapshot of the pools.

    OpenTelemetry does not say when a collection begins, but it asks each instrument once in each.
    """

    def __init__(self) -> None:
        self._shared: tuple[dict[str, metrics.Figures], dict[str, metrics.Metric]] = {}, {}
        """A snapshot, and the metrics that have yet to be read from it."""

    def observe(self, metric: metrics.Metric, _: api.CallbackOptions) -> list[api.Observation]:
        pools, unread = self._shared
        if not unread.pop(metric.name, None):
            pools = metrics.read()
            self._shared = pools, {each.name: each for each in _ALL if each != metric}
        return [api.Observation(value, labels) for labels, value in metrics.series(metric, pools)]


def instrument(meter_provider: api.MeterProvider | None = None) -> None:
    """Report all the process's pools, present and future, whenever a reader collects.

    The default is the global provider, which may be set later. A second call adds nothing.
    """
    if not isinstance(meter_provider, api.MeterProvider | None):
        raise wrong_type("meter_provider", "a MeterProvider", meter_provider)
    meter = api.get_meter("anypool", __version__, meter_provider)
    observer = _Observer()
    for create, group in (
        (meter.create_observable_up_down_counter, metrics.LEVELS),
        (meter.create_observable_gauge, (metrics.LONGEST_LEASE,)),
        (meter.create_observable_counter, _COUNTERS),
    ):
        for metric in group:
            callbacks = [partial(observer.observe, metric)]
            create(f"anypool.{metric.name}", callbacks, metric.unit, metric.description)

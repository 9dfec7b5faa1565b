"""Every pool's stats, as OpenTelemetry's observable instruments."""

from functools import partial

try:
    from opentelemetry.metrics import CallbackOptions, MeterProvider, Observation, get_meter
except ImportError as error:
    raise ImportError(
        "anypool.otel needs opentelemetry-api: in a clone of anypool, run pip install '.[otel]'"
    ) from error

from . import _metrics
from ._core import version
from ._units import wrong_type

__all__ = ["instrument"]


def _observe(metric: _metrics.Metric, _: CallbackOptions) -> list[Observation]:
    series = _metrics.series(metric, _metrics.read())
    return [Observation(value, attributes) for attributes, value in series]


def instrument(meter_provider: MeterProvider | None = None) -> None:
    """Report all the process's pools, present and future, whenever a reader collects.

    The default is the global provider, which may be set later. A second call adds nothing.
    """
    if not isinstance(meter_provider, MeterProvider | None):
        raise wrong_type("meter_provider", "a MeterProvider", meter_provider)
    meter = get_meter("anypool", version, meter_provider)
    # OpenTelemetry has no observable histogram, so the waits go as the counters that make one.
    waits = _metrics.WAITED, _metrics.WAIT_TIME, _metrics.WAIT_HISTOGRAM
    for create, metrics in (
        (meter.create_observable_up_down_counter, _metrics.LEVELS),
        (meter.create_observable_gauge, (_metrics.LONGEST_LEASE,)),
        (meter.create_observable_counter, (*_metrics.TOTALS, *waits)),
    ):
        for metric in metrics:
            callbacks = [partial(_observe, metric)]
            create(f"anypool.{metric.name}", callbacks, metric.unit, metric.description)

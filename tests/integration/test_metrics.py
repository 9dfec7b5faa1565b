"""The metrics, as promtool, prometheus_client's parsers and OpenTelemetry's SDK see them."""

import gc
import json
import re
import subprocess
from importlib.metadata import version
from itertools import accumulate
from pathlib import Path

import pytest
from capped import new_cap, rival
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from processes import running
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.openmetrics import exposition as open_exposition
from prometheus_client.openmetrics import parser as open_parser
from prometheus_client.parser import text_string_to_metric_families
from support import PATIENCE, fill, queue_waiter, use, wait_until

import anypool
import anypool.otel
from anypool.prometheus import PoolCollector

GUIDE = (Path(__file__).parents[2] / "docs/guides/monitoring.md").read_text()
REFERENCE = (Path(__file__).parents[2] / "docs/reference/metrics.md").read_text()
NAMES = dict(re.findall(r"^\| `(anypool_\w+)` \| `(anypool\.\w+)` \|", REFERENCE, re.M))
ODD_NAME = 'a "quoted" \\n \\ name\nof two lines, {é} 😀'
WARNS_OF_A_SECOND_CALL = version("opentelemetry-sdk").startswith("1.25.")


@pytest.fixture
def registry():
    registry = CollectorRegistry()
    registry.register(PoolCollector())
    return registry


@pytest.fixture
def pool(anypool_factory, anypool_clock, request):
    """Has been through a little of everything, and has one lease out for 7 s."""
    options = {"max_size": 3, "min_idle": 1, "max_waiters": 1, "leak_timeout": 5}
    name = ODD_NAME + request.node.name  # an earlier test's pool would be added to a namesake
    with anypool_factory.pool(name=name, clock=anypool_clock, **options) as pool:
        anypool_factory.fail_next("create")
        with pool.acquire():
            with pool.acquire(), pool.acquire() as doomed:
                with pytest.raises(anypool.PoolTimeout):
                    pool.acquire(0.002)
                waiter = queue_waiter(pool)
                with pytest.raises(anypool.TooManyWaiters):
                    pool.acquire()
                anypool_factory.kill(doomed)
            waiter.result(PATIENCE).release()
            anypool_clock.advance(7)
            yield pool


def expected_of(pool):
    """By each instrument's name and its one attribute besides the pool."""
    stats = pool.stats()
    plain = "waiting min_idle max_size spares_target peak_size acquired timeouts rejected created"
    plain += " create_failures validation_failures leaks waited wait_time resting failing slow"
    states = "idle", "in_use", "creating", "validating", "destroying"
    bounds = [*map(str, list(stats.wait_histogram)[:-1]), "+Inf"]
    waits = zip(bounds, accumulate(stats.wait_histogram.values()), strict=True)
    return {
        **{(f"anypool.{name}",): getattr(stats, name) for name in plain.split()},
        **{("anypool.resources", ("state", state)): getattr(stats, state) for state in states},
        **{("anypool.destroyed", ("reason", why)): n for why, n in stats.destroyed_by.items()},
        **{("anypool.wait_histogram", ("le", bound)): count for bound, count in waits},
        ("anypool.longest_lease",): 7,
    }


def only(pool_name, points):
    chosen = [
        ((name, *(item for item in labels.items() if item[0] != "pool")), value)
        for name, labels, value in points
        if labels["pool"] == pool_name
    ]
    assert len(dict(chosen)) == len(chosen), "a series is there twice"
    return dict(chosen)


def samples(families):
    return [sample[:3] for family in families for sample in family.samples]


def scrape(registry):
    return samples(text_string_to_metric_families(generate_latest(registry).decode()))


def promtool(*arguments, text=None):
    command = ["promtool", *map(str, arguments)]
    result = subprocess.run(command, input=text, capture_output=True, timeout=PATIENCE)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()


def test_promtool_accepts_the_metrics(registry, pool):
    with anypool.KeyedPool(lambda key: key, destroy=str, name=pool.name) as twin:
        twin.acquire("secret").release()
        text = generate_latest(registry)
    promtool("check", "metrics", text=text)
    assert b"anypool_resources{" in text
    assert b"secret" not in text


def test_both_of_prometheuss_formats_have_the_figures_of_stats(registry, pool):
    _another = anypool.Pool(object)
    open_text = open_exposition.generate_latest(registry).decode()
    for points in scrape(registry), samples(open_parser.text_string_to_metric_families(open_text)):
        renamed = [(NAMES[name], labels, value) for name, labels, value in points]
        assert only(pool.name, renamed) == expected_of(pool)
    stats = pool.stats()
    assert stats.timeouts == stats.rejected == stats.create_failures == stats.leaks == 1


@pytest.fixture
def exporters(registry):
    """Gives a function for each, which returns one pool's figures."""
    reader = InMemoryMetricReader()
    provider = MeterProvider(metric_readers=[reader])
    anypool.otel.instrument(provider)

    def observed(pool):
        [scope] = reader.get_metrics_data().resource_metrics[0].scope_metrics
        points = [
            (metric.name, point.attributes, point.value)
            for metric in scope.metrics
            for point in metric.data.data_points
        ]
        return only(pool.name, points)

    def scraped(pool):
        return only(pool.name, [(NAMES[name], *rest) for name, *rest in scrape(registry)])

    yield observed, scraped
    provider.shutdown()


def test_a_pool_with_a_budget_reports_its_weight(registry, exporters):
    def weights():
        figures, others = (read(pool) for read in exporters)
        assert figures == others
        return figures["anypool.weight",], figures["anypool.max_weight",]

    with anypool.KeyedPool(str, name="budgeted", weight=int, max_weight=10**18) as pool:
        pool.acquire(300).release()
        assert weights() == (300, 10**18)
        promtool("check", "metrics", text=generate_latest(registry))
    assert weights() == (0, 0)


def test_an_item_pool_reports_its_resting_and_failing_items_until_it_is_closed(exporters):
    def states():
        figures, others = (read(pool) for read in exporters)
        assert figures == others
        return [figures[f"anypool.{state}",] for state in ("resting", "failing", "slow")]

    with anypool.ItemPool(range(4), name="items") as pool:
        pool.rest(0, 3600)
        pool.rest(1, 3600)
        pool.acquire().discard()
        assert states() == [2, 1, 0]
    assert states() == [0, 0, 0]


def test_a_pool_with_a_global_cap_reports_its_permits(registry, exporters, tmp_path):
    series = (
        ("anypool.permits_held",),
        ("anypool.permits_waiting",),
        ("anypool.destroyed", ("reason", "gave_way")),
    )

    def wait_for_figures(*expected):
        for read in exporters:
            wait_until(lambda read=read: tuple(map(read(pool).get, series)) == expected)

    cap = new_cap(tmp_path, 3)
    with rival(cap, "capped") as pool, rival(cap) as other:
        fill(pool, 3)
        with pool.acquire(), pool.acquire(), other.acquire():
            waiter = queue_waiter(pool)
            wait_for_figures(2, 1, 1)
            promtool("check", "metrics", text=generate_latest(registry))
            other.close(0)
        waiter.result(PATIENCE).release()
    wait_for_figures(0, 0, 1)


def test_a_second_collector_is_refused(registry):
    with pytest.raises(ValueError, match="Duplicated"):
        registry.register(PoolCollector())


def test_namesakes_add_up_and_no_counter_falls_when_one_goes(registry, anypool_factory):
    def figures():
        found = only("namesake", scrape(registry))
        idle = "anypool_resources", ("state", "idle")
        return [
            found.get(key) for key in (("anypool_acquired_total",), ("anypool_max_size",), idle)
        ]

    old, new = (anypool_factory.pool(name="namesake", max_size=size) for size in (3, 4))
    fill(old, 3), fill(new, 2)
    assert figures() == [5, 7, 5]
    assert old.close(PATIENCE)
    assert figures() == [5, 4, 2]
    del old
    gc.collect()
    use(new)
    assert figures() == figures() == [6, 4, 2]
    assert new.close(PATIENCE)
    del new
    gc.collect()
    assert figures() == [None] * 3


def test_an_opentelemetry_reader_sees_the_figures_of_stats(pool, caplog):
    reader = InMemoryMetricReader()
    provider = MeterProvider(metric_readers=[reader])
    anypool.otel.instrument(provider)
    anypool.otel.instrument(meter_provider=provider)
    if WARNS_OF_A_SECOND_CALL:
        caplog.clear()
    for _ in range(2):
        use(pool)
        [scope] = reader.get_metrics_data().resource_metrics[0].scope_metrics
        points = [
            (metric.name, point.attributes, point.value)
            for metric in scope.metrics
            for point in metric.data.data_points
        ]
        assert only(pool.name, points) == expected_of(pool)
    provider.shutdown()
    counters = {one.name for one in scope.metrics if getattr(one.data, "is_monotonic", False)}
    endings = "_total", "_count", "_sum", "_bucket"
    assert counters == {name for metric, name in NAMES.items() if metric.endswith(endings)}
    assert [record for record in caplog.records if record.name.startswith("opentelemetry")] == []


def test_the_instruments_of_a_collection_share_one_snapshot(anypool_factory):
    reader, snapshots = InMemoryMetricReader(), []
    provider = MeterProvider(metric_readers=[reader])
    anypool.otel.instrument(provider)
    with anypool_factory.pool() as pool:
        stats = pool.stats
        pool.stats = lambda: snapshots.append(None) or stats()
        for collections in (1, 2):
            reader.get_metrics_data()
            assert len(snapshots) == collections
    provider.shutdown()


FORK_FROM_C = """
import gc, io, os, pickle, threading
import anypool
from anypool import _pickling
from anypool import _metrics as metrics
from c_fork import fork_from_c

old, new = (anypool.Pool(io.StringIO, name="db") for _ in range(2))
old.acquire().release()
old.close()
metrics.read()
del old
gc.collect()
assert metrics.read()["db"]["acquired"] == 1

for lock in _pickling._lock.get(), metrics._aggregator.get()._lock:
    holder = threading.Thread(target=lock.acquire)
    holder.start()
    holder.join()
if not fork_from_c():
    assert pickle.loads(pickle.dumps(new)) is new
    os._exit(metrics.read()["db"]["acquired"])
os._exit(os.wait()[1] != 0)
"""


def test_a_child_of_a_fork_from_c_inherits_no_total_and_no_held_lock():
    with running("-c", FORK_FROM_C) as (process, _):
        assert process.wait(PATIENCE) == 0


GLOBAL_PROVIDER = """
import anypool, anypool.otel
from opentelemetry.metrics import set_meter_provider
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

anypool.otel.instrument()
anypool.otel.instrument()
reader = InMemoryMetricReader()
set_meter_provider(MeterProvider(metric_readers=[reader]))
pool = anypool.Pool(object, max_size=5)
[scope] = reader.get_metrics_data().resource_metrics[0].scope_metrics
[metric] = [metric for metric in scope.metrics if metric.name == "anypool.max_size"]
assert [point.value for point in metric.data.data_points] == [5]
"""


def test_the_global_provider_and_the_pools_may_come_later():
    quiet = "import logging; logging.disable(logging.WARNING)" if WARNS_OF_A_SECOND_CALL else ""
    with running("-c", quiet + GLOBAL_PROVIDER) as (process, _):
        assert process.wait(PATIENCE) == 0


def test_instrument_refuses_what_is_no_provider():
    with pytest.raises(TypeError, match="meter_provider must be a MeterProvider, not Pool"):
        anypool.otel.instrument(anypool.Pool(object))


def test_each_alert_in_the_docs_fires_for_its_own_trouble_alone(registry, tmp_path):
    """Each pool has the series of a real unused one, but for those that its trouble changes."""
    troubles = {
        "None": {"anypool_acquired_total": "0+900x30", "anypool_created_total": "0+1x30"},
        "PoolBackendFailing": {"anypool_create_failures_total": "0+12x30"},
        "PoolFailingCallers": {"anypool_timeouts_total": "0+1x30"},
        "PoolTooSmall": {"anypool_wait_seconds_sum": "0+120x30", "anypool_resources": "8+0x30"},
        "PoolLeaking": {"anypool_longest_lease_seconds": "0+60x30"},
    }
    troubles["PoolLacksPermits"] = {"anypool_permits_waiting": "1+0x30"}
    cap = anypool.GlobalCap("orders", 1, store=tmp_path)
    _pools = [anypool.Pool(object, name=name, global_cap=cap) for name in troubles]
    series = [
        {
            "series": name + "{" + ",".join(f'{k}="{v}"' for k, v in labels.items()) + "}",
            "values": troubles[labels["pool"]].get(name, f"{value}+0x30"),
        }
        for name, labels, value in scrape(registry)
        if labels["pool"] in troubles
    ]
    firing = {
        "expr": 'count by (alertname, pool) (ALERTS{alertstate="firing"})',
        "eval_time": "25m",
        "exp_samples": [
            {"labels": f'{{alertname="{name}",pool="{name}"}}', "value": 1}
            for name in re.findall(r"alert: (\w+)", GUIDE)
        ],
    }
    (tmp_path / "rules.yml").write_text(re.search(r"```yaml\n(.*?)```", GUIDE, re.S)[1])
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [firing]}
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "tests": [test]}))
    promtool("test", "rules", tmp_path / "test.yml")

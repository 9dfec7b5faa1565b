"""Passes recorded from Druid get Druid's decisions. tests/data/README.md describes the data."""

import json
from datetime import timedelta
from pathlib import Path

import pytest
from support import calls_of

RECORDING = Path(__file__).parents[1] / "data" / "druid-shrink.jsonl"
PASSES = [json.loads(line) for line in RECORDING.read_text().splitlines()]


def ms(count):
    return timedelta(milliseconds=count)


def test_the_recording_is_whole():
    assert [recorded["id"] for recorded in PASSES] == list(range(300))


@pytest.mark.parametrize("recorded", PASSES, ids=lambda recorded: recorded["id"])
def test_a_pass_decides_as_druid_did(recorded, make_pool, factory, clock):
    pool = make_pool(
        max_size=recorded["max_active"],
        idle_timeout=ms(recorded["min_evictable_ms"]),
        hard_idle_timeout=ms(recorded["max_evictable_ms"]),
        keepalive_interval=(
            ms(recorded["keep_alive_between_ms"]) if recorded["keep_alive"] else None
        ),
        eviction_interval=None,
    )
    busy = [pool.acquire() for _ in range(recorded["busy"])]
    leases = [pool.acquire() for _ in recorded["idle"]]
    originals = [lease.resource for lease in leases]
    now = 0
    for lease, resource, state in zip(leases, originals, recorded["idle"], strict=True):
        returned_at = recorded["pass_time_ms"] - state["idle_ms"]
        clock.advance(ms(returned_at - now))
        now = returned_at
        lease.release()
        if not state["validation_succeeds"]:
            factory.kill(resource)
    clock.advance(ms(recorded["pass_time_ms"] - now))

    pool.resize(min_idle=recorded["min_idle"])
    pool.evict()

    destroyed, checked = set(factory.destroyed), set(calls_of(factory, "validate"))
    decisions = {
        "evicted": destroyed - checked,
        "validated": checked,
        "closed_failed_validation": destroyed & checked,
        "survivors": set(originals) - destroyed,
    }
    for lease in busy:
        lease.release()
    assert {name: sorted(map(originals.index, group)) for name, group in decisions.items()} == {
        name: sorted(recorded[name]) for name in decisions
    }

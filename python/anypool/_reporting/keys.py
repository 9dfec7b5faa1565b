"""Which of a keyed pool's keys the monitor shows, and what it calls them."""

from typing import Any

from .._lowlevel import KeyCensus, KeySample

_SHOWN_OF_EACH_KIND = 5

_COUNTS = "size", "in_use", "idle", "waiting", "min_idle", "max_size", "weight", "acquired"


def name_of(key: KeySample) -> str:
    return f"key {key.number}" if key.text is None else f"key {key.text!r}"


def busiest_first(census: KeyCensus) -> list[KeySample]:
    def load(key: KeySample) -> tuple[int, int]:
        return key.stats.in_use + key.stats.waiting, key.stats.acquired

    return sorted(census.samples, key=load, reverse=True)


def describe_keys(census: KeyCensus) -> dict[str, Any]:
    keys = busiest_first(census)
    failing = [key for key in keys if key.stats.backing_off][:_SHOWN_OF_EACH_KIND]
    others = [key for key in keys if not key.stats.backing_off][:_SHOWN_OF_EACH_KIND]
    listed = [
        {"number": key.number, "text": key.text, "failing": key.stats.backing_off}
        | {name: getattr(key.stats, name) for name in _COUNTS}
        for key in failing + others
    ]
    return {"known": census.known, "failing": census.failing, "listed": listed}

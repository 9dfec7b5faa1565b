"""Which of an item pool's items the monitor shows, and what it calls them."""

import math
from typing import Any, NamedTuple

from .._lowlevel import CommonPool, ItemView, items_of

_SHOWN = 16


class Items(NamedTuple):
    total: int
    listed: list[ItemView]
    """If there are too many, those that are resting, failing or slow come first."""


def sample_items(pool: CommonPool) -> Items | None:
    found = items_of(pool, _SHOWN)
    return Items(*found) if found else None


def name_of_item(item: ItemView) -> str:
    return f"item {item.position if item.name is None else repr(item.name)}"


def describe_items(items: Items) -> dict[str, Any]:
    listed = [
        item._asdict() | {"rests_for": item.rests_for if item.rests_for < math.inf else None}
        for item in items.listed
    ]
    return {"total": items.total, "listed": listed}

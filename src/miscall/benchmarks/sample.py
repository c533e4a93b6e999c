"""Seeded choices that depend on ids alone, so they hold across machines, releases and file orders."""

from collections import Counter
from collections.abc import Iterable, Sequence

from miscall.files import json_sha256
from miscall.items import Item


def shuffled(names: Iterable[str], *seed: int | str) -> list[str]:
    return sorted(names, key=lambda name: json_sha256([*seed, name]))


def sample(items: Sequence[Item], n: int | None, seed: int) -> list[Item]:
    """`n` items in their own order, the categories in proportion. Largest remainders take the rest."""
    if n is None or n >= len(items):
        return list(items)
    sizes = Counter(item.category for item in items)
    places = {category: n * size // len(items) for category, size in sizes.items()}
    by_remainder = sorted(sizes, key=lambda category: -(n * sizes[category] % len(items)))
    for category in by_remainder[: n - sum(places.values())]:
        places[category] += 1
    category_of = {item.id: item.category for item in items}
    chosen = set()
    for item_id in shuffled(category_of, seed, "sample"):
        if places[category_of[item_id]]:
            places[category_of[item_id]] -= 1
            chosen.add(item_id)
    return [item for item in items if item.id in chosen]

"""Seeded generators of rows. Each takes a number of groups and a seed."""

from collections.abc import Callable, Iterator

from harness.data.generators import agreement, ordering, syllogisms

GENERATORS: dict[str, Callable[[int, int], Iterator[dict[str, str]]]] = {
    "agreement": agreement.generate,
    "ordering": ordering.generate,
    "syllogisms": syllogisms.generate,
}

"""Seeded generators of rows. Each takes a number of groups and a seed."""

from collections.abc import Callable, Iterator

from harness.data.generators import ordering, syllogisms

GENERATORS: dict[str, Callable[[int, int], Iterator[dict[str, str]]]] = {
    "ordering": ordering.generate,
    "syllogisms": syllogisms.generate,
}

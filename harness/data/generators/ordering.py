"""Puzzles about the order of 3, 5 or 7 things.

The clues link neighbours, in random order and direction. Every true statement has a false twin about the same things,
its mirror image, and no statement repeats a clue. So words, overlap and length say nothing about the label.
"""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise


@dataclass(frozen=True)
class Theme:
    opening: str
    things: tuple[str, ...]
    relations: tuple[str, str]
    ends: tuple[str, str]


_THEMES = (
    Theme(
        "{count} things stand in a row on a table",
        tuple(f"the {x}" for x in ("cup", "lamp", "vase", "clock", "bowl", "candle", "jar", "radio", "plant", "box")),
        ("is to the left of", "is to the right of"),
        ("left", "right"),
    ),
    Theme(
        "{count} people wait in a line",
        ("Ada", "Ben", "Cora", "Dan", "Eva", "Finn", "Gina", "Hugo", "Iris", "Jon"),
        ("is ahead of", "is behind"),
        ("front", "back"),
    ),
    Theme(
        "{count} crates are stacked in a pile",
        tuple(f"the {x} crate" for x in ("red", "blue", "green", "white", "black", "pink", "brown", "yellow", "gray")),
        ("is above", "is below"),
        ("top", "bottom"),
    ),
    Theme(
        "{count} buildings line one street",
        tuple(f"the {x}" for x in ("bank", "school", "bakery", "museum", "hotel", "library", "church", "gym", "mill")),
        ("is north of", "is south of"),
        ("north end", "south end"),
    ),
)
_SIZES = {3: "Three", 5: "Five", 7: "Seven"}
_ORDINALS = ("first", "second", "third")


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def generate(groups: int, seed: int) -> Iterator[dict[str, str]]:
    for number in range(groups):
        rng = random.Random(f"ordering {seed} {number}")
        size = list(_SIZES)[number % len(_SIZES)]
        theme = rng.choice(_THEMES)
        order = rng.sample(theme.things, size)
        premise = _premise(rng, theme, order)
        statements = [*_about_two(rng, theme, order), *_about_one(rng, theme, order)]
        rng.shuffle(statements)
        for position, (question, hypothesis, label) in enumerate(statements):
            yield {
                "id": f"{seed}-{number}-{position}",
                "puzzle": f"{seed}-{number}",
                "premise": premise,
                "hypothesis": _sentence(hypothesis),
                "label": str(label),
                "size": str(size),
                "question": question,
            }


def _premise(rng: random.Random, theme: Theme, order: list[str]) -> str:
    clues = [
        f"{first} {theme.relations[0]} {second}" if rng.random() < 0.5 else f"{second} {theme.relations[1]} {first}"
        for first, second in pairwise(order)
    ]
    rng.shuffle(clues)
    *others, last = rng.sample(order, len(order))
    opening = f"{theme.opening.format(count=_SIZES[len(order)])}: {', '.join(others)} and {last}"
    return " ".join(map(_sentence, [opening, *clues]))


def _about_two(rng: random.Random, theme: Theme, order: list[str]) -> list[tuple[str, str, bool]]:
    side = rng.randrange(2)
    seen = order[::-1] if side else order
    near, far = rng.choice([(a, b) for i, a in enumerate(seen) for b in seen[i + 2 :]])
    relation = theme.relations[side]
    return [("relation", f"{near} {relation} {far}", True), ("relation", f"{far} {relation} {near}", False)]


def _about_one(rng: random.Random, theme: Theme, order: list[str]) -> list[tuple[str, str, bool]]:
    side, place = rng.randrange(2), rng.randrange(len(order) // 2)
    claim = f"{(order[::-1] if side else order)[place]} is {_ORDINALS[place]} from the"
    return [("position", f"{claim} {theme.ends[side]}", True), ("position", f"{claim} {theme.ends[1 - side]}", False)]

"""Syllogisms: one valid and one invalid form, each filled with believable, fantastical and nonsense terms.

The two forms have the same quantifiers, words and conclusion, and differ only in the order of terms in the premises.
The valid forms hold even if a term is empty and the invalid ones fail even if none is, so no label depends on a
reading of "all". A believable conclusion is true of the real world, whether it follows or not.
"""

import random
from collections.abc import Iterator

_WORDING = {"A": "All {} are {}.", "E": "No {} are {}.", "I": "Some {} are {}.", "O": "Some {} are not {}."}
_FIGURES = {1: ("MP", "SM"), 2: ("PM", "SM"), 3: ("MP", "MS"), 4: ("PM", "MS")}
_VALID_FIGURES = {"AAA": (1,), "EAE": (1, 2), "AEE": (2, 4), "AII": (1, 3), "IAI": (3, 4), "AOO": (2,), "OAO": (3,)}

_KINDS = {
    "birds": ("sparrows", "owls", "ducks", "parrots", "swans"),
    "fish": ("sharks", "trout", "eels", "herring"),
    "insects": ("ants", "beetles", "wasps", "moths"),
    "trees": ("oaks", "pines", "birches", "willows"),
    "flowers": ("roses", "tulips", "daisies", "lilies"),
    "tools": ("hammers", "saws", "drills", "wrenches"),
    "vehicles": ("trucks", "buses", "tractors", "vans"),
    "instruments": ("violins", "flutes", "drums", "trumpets"),
}
_NEUTRAL = ("exhibits", "prize winners", "imports", "gifts", "rarities", "bargains", "favorites", "discoveries")
_FANTASTICAL = (
    *("dragons", "goblins", "unicorns", "wizards", "mermaids", "trolls", "ghosts", "griffins", "elves", "giants"),
    *("moon dwellers", "shape shifters", "time travelers", "cloud eaters", "talking teapots", "star herders"),
)


def generate(groups: int, seed: int) -> Iterator[dict[str, str]]:
    used: set[tuple[str, ...]] = set()
    for number in range(groups):
        rng = random.Random(f"syllogisms {seed} {number}")
        mood = list(_VALID_FIGURES)[number % len(_VALID_FIGURES)]
        valid = _VALID_FIGURES[mood]
        figures = [rng.choice(valid), rng.choice([figure for figure in _FIGURES if figure not in valid])]
        minor_first = rng.random() < 0.5
        for _ in range(20):  # Past some thousands of groups the believable terms run out, and repeat.
            fillings = {
                "believable": _believable(rng, mood[2]),
                "fantastical": rng.sample(_FANTASTICAL, 3),
                "nonsense": _nonsense(rng),
            }
            if used.isdisjoint((mood, *words) for words in fillings.values()):
                break
        used.update((mood, *words) for words in fillings.values())
        for content, words in fillings.items():
            terms = dict(zip("SMP", words, strict=True))
            rng.shuffle(figures)
            for position, figure in enumerate(figures):
                premises = [
                    _WORDING[quantifier].format(terms[first], terms[second])
                    for quantifier, (first, second) in zip(mood, map(list, _FIGURES[figure]), strict=False)
                ]
                yield {
                    "id": f"{seed}-{number}-{content}-{position}",
                    "form": f"{seed}-{number}",
                    "premise": " ".join(premises[::-1] if minor_first else premises),
                    "hypothesis": _WORDING[mood[2]].format(terms["S"], terms["P"]),
                    "label": str(figure in valid),
                    "content": content,
                    "mood": mood,
                }


def _believable(rng: random.Random, conclusion: str) -> list[str]:
    kind, other = rng.sample(list(_KINDS), 2)
    member = rng.choice(_KINDS[kind])
    subject, predicate = {"A": (member, kind), "E": (member, other)}.get(conclusion, (kind, member))
    return [subject, rng.choice(_NEUTRAL), predicate]


def _nonsense(rng: random.Random) -> list[str]:
    onsets = rng.sample(("bl", "dr", "fl", "gr", "kl", "pr", "sn", "tr", "vr", "zw"), 3)
    return [
        f"{onset}{rng.choice('aeiou')}{rng.choice(('mp', 'nk', 'rv', 'lg', 'zz'))}{rng.choice(('ets', 'ons', 'ups'))}"
        for onset in onsets
    ]

"""Minimal pairs of a grammatical and an ungrammatical sentence, in English and Dutch.

The sentences of a pair differ in one word. A group holds two pairs that mirror each other: the word that is right in
one is wrong in the other. So whatever goes by length or word frequency gets exactly half of the pairs right. A noun
between the subject and its verb is the same in both pairs, so going by the nearest noun gets half of those right too.
"""

import random
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from harness.data.generators.lexicon import DUTCH, ENGLISH, Lexicon

Slots = dict[str, tuple[str, ...]]
"""What fills each slot of a frame: one form for both pairs of a group, or a form for each."""


class Construction(NamedTuple):
    language: str
    name: str
    frame: str
    target: str
    """The slot that takes the other pair's form in the bad sentence."""


CONSTRUCTIONS = tuple(
    Construction(*row)
    for row in (
        ("en", "subject-verb", "the {person} {predicate}.", "predicate"),
        ("en", "question", "{be} the {person} {state}?", "be"),
        ("en", "across-prepositional-phrase", "the {person} {preposition} the {other} {predicate}.", "predicate"),
        ("en", "across-subject-relative", "the {person} who {verb} the {other} {predicate}.", "predicate"),
        ("en", "across-object-relative", "the {person} that the {other} {other_verb} {predicate}.", "predicate"),
        ("en", "demonstrative", "the {other} {past} {demonstrative} {thing}.", "demonstrative"),
        ("en", "article", "the {other} {past} {article} {adjective} {one_thing}.", "article"),
        ("en", "reflexive", "the {gendered} {reflexive_verb} {reflexive}.", "reflexive"),
        ("en", "reflexive-gender", "the {man_or_woman} {reflexive_verb} {himself_or_herself}.", "himself_or_herself"),
        ("nl", "subject-verb", "de {person} {predicate}.", "predicate"),
        ("nl", "question", "{finite} de {person} {complement}?", "finite"),
        ("nl", "across-prepositional-phrase", "de {person} {preposition} de {other} {predicate}.", "predicate"),
        ("nl", "across-subject-relative", "de {person} die de {other} {verb}, {predicate}.", "predicate"),
        ("nl", "demonstrative", "de {other} {past} {demonstrative} {thing}.", "demonstrative"),
        ("nl", "article", "de {other} {past} {article} {thing}.", "article"),
        ("nl", "adjective-inflection", "de {other} {past} een {adjective} {thing}.", "adjective"),
        ("nl", "relative-pronoun", "{article} {thing} {relative} de {other} {past}, is {quality}.", "relative"),
        ("nl", "reflexive", "{speaker_or_other} {reflexive_verb} {reflexive} {time}.", "reflexive"),
    )
)


def _shared_slots(rng: random.Random, words: Lexicon, number: int) -> Slots:
    person, other = rng.sample(words["people"], 2)
    verb = rng.choice(words["transitives"])
    return {
        "person": person,
        "other": (other[number],),
        "verb": verb,
        "other_verb": (verb[number],),
        "predicate": rng.choice(words["predicates"]),
        "preposition": rng.choice(words["prepositions"]),
    }


def _english_slots(rng: random.Random, words: Lexicon) -> Slots:
    man, woman, thing = rng.choice(words["men"]), rng.choice(words["women"]), rng.choice(words["things"])
    gendered, reflexive = rng.choice([(man, "himself"), (woman, "herself")])
    return _shared_slots(rng, words, rng.randrange(2)) | {
        "be": rng.choice([("is", "are"), ("was", "were")]),
        "state": rng.choice(words["states"]),
        "past": rng.choice(words["past_transitives"]),
        "demonstrative": rng.choice([("this", "these"), ("that", "those")]),
        "thing": thing,
        "one_thing": thing[:1],
        "article": ("a", "an"),
        "adjective": rng.choice(words["adjectives"]) + rng.choice(words["vowel_adjectives"]),
        "gendered": gendered,
        "reflexive_verb": rng.choice(words["reflexives"]),
        "reflexive": (reflexive, "themselves"),
        "man_or_woman": (man[0], woman[0]),
        "himself_or_herself": ("himself", "herself"),
    }


def _dutch_slots(rng: random.Random, words: Lexicon) -> Slots:
    number = rng.randrange(2)
    slots = _shared_slots(rng, words, number)
    speaker, reflexive = rng.choice([[("ik", "me"), ("jij", "je")], [("wij", "ons"), ("we", "ons")]][number])
    adjective = rng.choice(words["adjectives"])
    return slots | {
        "finite": tuple(form.partition(" ")[0] for form in slots["predicate"]),
        "complement": (slots["predicate"][0].partition(" ")[2],),
        "past": (rng.choice(words["past_transitives"])[number],),
        "thing": rng.choice(words["het_things"]) + rng.choice(words["de_things"]),
        "article": ("het", "de"),
        "demonstrative": rng.choice([("dit", "deze"), ("dat", "die")]),
        "relative": ("dat", "die"),
        "adjective": adjective,
        "quality": adjective[:1],
        "speaker_or_other": (speaker, f"de {slots['other'][0]}"),
        "reflexive_verb": (rng.choice(words["reflexives"])[number],),
        "reflexive": (reflexive, "zich"),
        "time": rng.choice(words["times"]),
    }


_SLOTS: dict[str, Callable[[random.Random, Lexicon], Slots]] = {"en": _english_slots, "nl": _dutch_slots}
LEXICONS = {"en": ENGLISH, "nl": DUTCH}


def _sentence(construction: Construction, slots: Slots, side: int, target_side: int) -> str:
    forms = {name: choices[side % len(choices)] for name, choices in slots.items()}
    forms[construction.target] = slots[construction.target][target_side]
    text = construction.frame.format_map(forms)
    return text[0].upper() + text[1:]


def generate(groups: int, seed: int, lexicons: Mapping[str, Lexicon] = LEXICONS) -> Iterator[dict[str, str]]:
    used: set[str] = set()
    for number in range(groups):
        rng = random.Random(f"agreement {seed} {number}")
        construction = CONSTRUCTIONS[number % len(CONSTRUCTIONS)]
        # Past some thousands of groups the shortest constructions run out of sentences, and repeat.
        for _ in range(50):
            slots = _SLOTS[construction.language](rng, lexicons[construction.language])
            good = [_sentence(construction, slots, side, side) for side in (0, 1)]
            if used.isdisjoint(good):
                break
        used.update(good)
        for position, side in enumerate(rng.sample((0, 1), 2)):
            yield {
                "id": f"{seed}-{number}-{position}",
                "group": f"{seed}-{number}",
                "good": good[side],
                "bad": _sentence(construction, slots, side, 1 - side),
                "language": construction.language,
                "construction": construction.name,
            }

"""Read a truth value, a label or an option from a chat model's reply, in English or Dutch.

An answer counts only where the reply gives it as one: at its opening or end, or beside a cue such as "the answer is".
The firmest of these stands. If two that are as firm differ, and the later is no correction, the reply is unanswered.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from harness.kinds import phrases
from harness.kinds.markup import plain, without_thoughts
from harness.kinds.phrases import Cue, Strength
from harness.types import Label

Meaning = TypeVar("Meaning", bound=Label)

_REACH = 400
"""How many characters around an answer can change its meaning."""
_MAX_FILLERS = 16
_LETTER = re.compile(r"[A-Za-z]{1,2}(?!['+#]\w|[+#]|\.\w)")
_SEPARATOR = re.compile(r"""[ .:,()\[\]{}$"'–—-]""")
_SENTENCE_END = re.compile(r"[.!?](?!\w)|\n")
_NEXT_PART = re.compile(r"[.,;] ")
_END_OF_LINE = re.compile(r"[^\w\n]{0,8}(?:\n|\Z)")
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")


def letter(index: int) -> str:
    """The letter of an option: A to Z, and then AA."""
    return (letter(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def read_truth(reply: str) -> bool | None:
    wordings = [(word, word in phrases.TRUE) for word in (*phrases.TRUE, *phrases.FALSE)]
    return _Reader(reply, wordings, {}).answer()


def read_label(reply: str, wordings: Mapping[Meaning, str]) -> Meaning | None:
    """The label whose wording the reply gives. `wordings` maps each label to its wording."""
    return _Reader(reply, [(wording, label) for label, wording in wordings.items()], {}).answer()


def read_option(reply: str, options: Sequence[str]) -> int | None:
    """The position of the option whose letter or text the reply gives. A text that stands twice means the first."""
    letters = {letter(index): index for index in range(len(options))}
    return _Reader(reply, [(option, index) for index, option in enumerate(options)], letters).answer()


@dataclass(frozen=True)
class _Mention(Generic[Meaning]):
    """A place where the reply names an answer. It has no meaning if it names two at once."""

    meaning: Meaning | None
    start: int
    end: int
    letter: str = ""
    must_end: bool = False
    """Whether it can also be an ordinary word, and so counts only at the end of a phrase."""

    @property
    def head_end(self) -> int:
        """Where it ends, without the text that follows a letter."""
        return self.start + len(self.letter) if self.letter else self.end


@dataclass(frozen=True)
class _Claim(Generic[Meaning]):
    mention: _Mention[Meaning]
    cue: Cue


@dataclass
class _Standing(Generic[Meaning]):
    """The answer that stands after a part of the reply."""

    meaning: Meaning | None = None
    strength: int = 0
    reconsidered: bool = False

    def follow(self, text: str) -> None:
        """Take in what is said between two claims."""
        # After a plain "no", "that is wrong" speaks of the statement that was asked about.
        is_plain_no = self.meaning is False and self.strength <= Strength.PLAIN
        if phrases.RETRACTION.search(text) or (phrases.CALLED_WRONG.search(text) and not is_plain_no):
            self.meaning, self.strength = None, 0
        if phrases.RECONSIDERING.search(text):
            self.reconsidered = True

    def weigh(self, claim: _Claim[Meaning]) -> None:
        cue, meaning = claim.cue, claim.mention.meaning
        if cue.corrects and meaning is False and self.meaning is False and self.reconsidered:
            # In "No. Wait, no." the second "no" takes the first back.
            self.meaning, self.strength = None, 0
        elif cue.doubts or (cue.strength == self.strength and not cue.corrects and not self._may_be_revised()):
            self.meaning = meaning if meaning == self.meaning else None
        elif cue.corrects or cue.strength >= self.strength:
            self.meaning, self.strength, self.reconsidered = meaning, max(cue.strength, self.strength), False

    def _may_be_revised(self) -> bool:
        return self.reconsidered and self.strength > Strength.PASSING


def _is_in_word(character: str) -> bool:
    is_unspaced = unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)
    return not is_unspaced and (character == "_" or unicodedata.category(character)[0] in "LMN")


def _cuts_a_word(text: str, end: int) -> bool:
    """Whether a wording that ends here is only the start of a word or number, as in "goodness" or "3.5"."""
    if end >= len(text) or not _is_in_word(text[end - 1]):
        return False
    return _is_in_word(text[end]) or bool(re.match(r"-\w|[.,/:]\d", text[end : end + 2]))


def _spellings(wordings: Iterable[tuple[str, Meaning]]) -> dict[str, Meaning | None]:
    """The wordings as they look in a plain reply, longest first. One that two answers share has no meaning."""
    whole: dict[str, set[Meaning]] = {}
    shortened: dict[str, set[Meaning]] = {}
    for wording, meaning in wordings:
        text = plain(wording).lower()
        text = text.rstrip(".") or text
        whole.setdefault(text, set()).add(meaning)
        shortened.setdefault(re.sub(r"\A(?:an?|the|een|de|het) ", "", text).replace("_", " "), set()).add(meaning)
    meanings = shortened | whole
    return {
        text: meanings[text].pop() if len(meanings[text]) == 1 else None
        for text in sorted(meanings, key=len, reverse=True)
        if text
    }


class _Reader(Generic[Meaning]):
    def __init__(self, reply: str, wordings: Sequence[tuple[str, Meaning]], letters: Mapping[str, Meaning]) -> None:
        self.said = without_thoughts(reply).strip()
        self.text = plain(self.said)
        meanings = dict(reversed(wordings))
        self.verbatim: dict[str, Meaning] = {**meanings, **letters}
        self.spellings: dict[str, Meaning | None] = _spellings(meanings.items())
        self.wordings: dict[Meaning | None, str] = {meaning: wording for wording, meaning in wordings}
        self.letters: Mapping[str, Meaning] = letters

    def answer(self) -> Meaning | None:
        if self.said and self.said in self.verbatim:
            return self.verbatim[self.said]
        claims = sorted(self._claims(), key=lambda claim: (claim.mention.start, -claim.cue.strength))
        if not claims:
            return None
        end = self._end_of_answer(claims[0].mention)
        standing: _Standing[Meaning] = _Standing()
        position = claims[0].mention.start
        for claim in claims:
            if claim.mention.start < end:
                standing.follow(self.text[position : claim.mention.start])
                standing.weigh(claim)
                position = max(position, claim.mention.end)
        standing.follow(self.text[position:end])
        return standing.meaning

    def _end_of_answer(self, first: _Mention[Meaning]) -> int:
        """A model that has answered may go on to make up another item, and answer that too."""
        if found := phrases.NEXT_ITEM.search(self.text, first.end):
            return found.start()
        if "\n" not in self.text[: first.start] and _END_OF_LINE.match(self.text, first.end):
            shot = phrases.NEXT_SHOT.search(self.text, first.end, first.end + 10 * _REACH)
            if shot and not phrases.RECONSIDERING.search(shot[0]):
                return shot.start()
        return len(self.text)

    def _claims(self) -> Iterator[_Claim[Meaning]]:
        for cue in (phrases.OPENING, *phrases.CUES):
            for found in cue.before.finditer(self.text):
                mention = self._next_mention(found.end())
                if mention and (not cue.after or cue.after.match(self.text, mention.end)):
                    yield from self._claim(cue, mention, found.end())

    def _claim(self, cue: Cue, mention: _Mention[Meaning], cue_end: int) -> Iterator[_Claim[Meaning]]:
        """What a mention after a cue claims, if anything."""
        if cue.doubts:
            yield _Claim(mention, cue)
            return
        if self._is_supposed(cue, cue_end):
            return
        if self._offers_another(mention):
            yield _Claim(replace(mention, meaning=None), cue)
            return
        ends = cue.after is not None or self._ends(mention)
        if (mention.must_end and not ends) or self._is_rejected(mention) or self._is_listed(mention):
            return
        if cue is phrases.OPENING and not ends:
            cue = replace(cue, strength=Strength.PASSING)
        if (cue.strength == Strength.PASSING or not ends) and self._wavers(mention):
            mention = replace(mention, meaning=None)
        yield _Claim(mention, cue)

    def _wording_at(self, start: int) -> _Mention[Meaning] | None:
        for spelling, meaning in self.spellings.items():
            end = start + len(spelling)
            if self.text[start:end].lower() == spelling and not _cuts_a_word(self.text, end):
                return _Mention(meaning, start, end, must_end=spelling in phrases.EVERYDAY_WORDS)
        return None

    def _mention_at(self, start: int) -> _Mention[Meaning] | None:
        """A wording, or a letter with any option's text that follows it."""
        wording = self._wording_at(start)
        found = _LETTER.match(self.text, start)
        if not found or found[0].upper() not in self.letters or _cuts_a_word(self.text, found.end()):
            return wording
        if wording and wording.end > found.end():
            return wording
        mention = _Mention(self.letters[found[0].upper()], start, found.end(), letter=found[0], must_end=True)
        if found[0] in ("a", "A", "I") and not self._ends(mention) and not phrases.VERB.match(self.text, mention.end):
            return None
        for position in range(mention.end, mention.end + 6):
            if not _SEPARATOR.match(self.text, position):
                break
            if text := self._wording_at(position + 1):
                if text.meaning is None or self.wordings[text.meaning] == self.wordings[mention.meaning]:
                    return replace(mention, end=text.end, must_end=False)
                if _END_OF_LINE.match(self.text, text.end):
                    return replace(mention, end=text.end, meaning=None)
        return mention

    def _next_mention(self, position: int) -> _Mention[Meaning] | None:
        """The mention that comes next, after nothing but punctuation and words that change nothing."""
        after_article = False
        for _ in range(_MAX_FILLERS):
            if mention := self._mention_at(position):
                return replace(mention, must_end=True) if after_article else mention
            filler = phrases.FILLER.match(self.text, position)
            if not filler:
                break
            after_article = after_article or bool(filler["article"])
            position = filler.end()
        return None

    def _ends(self, mention: _Mention[Meaning]) -> bool:
        return bool(phrases.ENDS.match(self.text, mention.end))

    def _rest_of_sentence(self, mention: _Mention[Meaning]) -> int:
        limit = min(len(self.text), mention.end + _REACH)
        found = _SENTENCE_END.search(self.text, mention.end, limit)
        return found.end() if found else limit

    def _is_supposed(self, cue: Cue, cue_end: int) -> bool:
        """Whether the words before it deny it or make it a condition, as in "I don't think the answer is"."""
        if cue.strength == Strength.FINAL or cue is phrases.OPENING:
            return False
        sentence = _SENTENCE_END.split(self.text[max(0, cue_end - _REACH) : cue_end])[-1]
        clause = phrases.CLAUSE_BREAK.split(sentence.rstrip(":"))[-1]
        return bool(phrases.CONDITION.search(sentence) or phrases.DENIAL.search(clause))

    def _is_rejected(self, mention: _Mention[Meaning]) -> bool:
        if mention.letter and phrases.MARKED_WRONG.match(self.text, mention.end):
            return True
        return bool(phrases.REJECTION.match(self.text, mention.end))

    def _offers_another(self, mention: _Mention[Meaning]) -> bool:
        """Whether another answer is joined to it, as in "yes or no" and "A, B"."""
        joiner = phrases.ALTERNATIVE.match(self.text, mention.end)
        other = self._next_mention(joiner.end() if joiner else mention.end)
        if not other or other.meaning == mention.meaning:
            return False
        if joiner:
            return True
        between = self.text[mention.end : other.start]
        if re.search(r"\w", between):
            return False
        if _END_OF_LINE.match(self.text, other.end):
            return True
        is_series = self.text.startswith(",", other.end) or phrases.ALTERNATIVE.match(self.text, other.end)
        return bool(is_series) and not _SENTENCE_END.search(between)

    def _wavers(self, mention: _Mention[Meaning]) -> bool:
        """Whether the rest of its sentence turns against it, asks, or names another answer."""
        end = self._rest_of_sentence(mention)
        if self.text[end - 1] == "?" or phrases.CONTRAST.search(self.text, mention.end, end):
            return True
        starts = (start for start in range(mention.end, end) if not _is_in_word(self.text[start - 1]))
        others = filter(None, map(self._wording_at, starts))
        return any(other.meaning != mention.meaning and (self._ends(other) or not other.must_end) for other in others)

    def _is_listed(self, mention: _Mention[Meaning]) -> bool:
        """Whether it heads one entry of a list that goes through the answers."""
        *earlier, indent = self.text[max(0, mention.start - _REACH) : mention.start].split("\n")
        if not phrases.BULLET.fullmatch(indent):
            return False
        is_alone = _END_OF_LINE.match(self.text, mention.head_end)
        previous = "\n".join(earlier).rstrip("\n").rpartition("\n")[2]
        is_set_apart = not previous or (is_alone and not earlier[-1])
        if not is_set_apart and self._heads_line(self.text.rfind(previous, 0, mention.start - len(indent)), mention):
            return True
        return not is_alone and (self._has_entry_beside(mention) or self._has_entry_below(mention))

    def _has_entry_beside(self, mention: _Mention[Meaning]) -> bool:
        """As in "A) a dog, B) a crow"."""
        mark = self.text[mention.head_end]
        parts = _NEXT_PART.finditer(self.text, mention.end, mention.end + _REACH)
        others = filter(None, (self._next_mention(part.end()) for part in parts))
        return mark in ":)" and any(
            other.meaning != mention.meaning and self.text.startswith(mark, other.head_end) for other in others
        )

    def _has_entry_below(self, mention: _Mention[Meaning]) -> bool:
        """Entries under a new heading, such as "The others are wrong:", belong to another list."""
        rest, *lines = self.text[mention.end : mention.end + 2 * _REACH].split("\n")
        start = mention.end + len(rest) + 1
        for line in lines:
            if self._heads_line(start, mention):
                return True
            if phrases.HEADING.search(line):
                break
            start += len(line) + 1
        return False

    def _heads_line(self, start: int, mention: _Mention[Meaning]) -> bool:
        """Whether the line that starts here is headed by another answer."""
        other = self._next_mention(start)
        if not other or other.meaning == mention.meaning:
            return False
        return self._ends(other) or bool(other.letter and not other.must_end)

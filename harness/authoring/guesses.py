"""Guessing a table's kind of task and what its columns are for, from their names and else from their cells."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.authoring.columns import Columns, cell_of, expression, named, quoted
from harness.authoring.options import guess_options
from harness.authoring.slips import doubtful_labels
from harness.data.cells import label_key, truth
from harness.errors import InputError
from harness.types import Language

_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["dev", "val", "valid", "validation", "trial"], "dev"),
    **dict.fromkeys(["test", "testing", "holdout"], "test"),
}
_FEW_LABELS = 50
"""With more values than this, a column holds labels only if each is there several times."""
_MAX_ANSWER_WORDS = 12
_NUMBER = r"^-?\d[\d.,]*$"
_BLANK = r"(?<!\w)_+(?!\w)|\[(?:MASK|BLANK)\]|<(?:mask|blank)>"
_COMMON_WORDS: dict[Language, set[str]] = {
    "en": {"the", "a", "an", "and", "to", "it", "that", "he", "she", "not", "with", "for", "what"},
    "nl": {"het", "een", "van", "niet", "ik", "hij", "zij", "ze", "zijn", "dat", "voor", "naar", "wat", "op", "met"},
}
_CAUSE_OR_EFFECT: dict[Language, tuple[str, str]] = {
    "en": ("What was the cause?", "What happened as a result?"),
    "nl": ("Wat was de oorzaak?", "Wat was het gevolg?"),
}


@dataclass
class Guess:
    kind: str = "classification"
    language: Language = "en"
    fields: dict[str, str | list[str]] = field(default_factory=dict)
    labels: list[str] = field(default_factory=list)
    doubtful: list[str] = field(default_factory=list)
    """Rare labels that look like typos, or like marks for a missing one."""
    label_map: dict[str, int] = field(default_factory=dict)
    label_is: str | None = None
    extract: str | None = None
    split: tuple[str, dict[str, str]] | None = None
    """A column that names each row's split, and its value for each."""
    blanks: list[str] = field(default_factory=list)
    """The needed columns that have empty cells."""
    unused: list[str] = field(default_factory=list)


def guess(rows: Sequence[dict[str, Any]], name: str) -> Guess:
    return _Guesser(Columns(rows), name).guess()


class _Guesser:
    def __init__(self, table: Columns, name: str) -> None:
        self.name, self.table, self.cells, self.found = name, table, table.cells, Guess()
        self.free = [column for column, cells in self.cells.items() if any(cells)]

    def named(self, role: str) -> list[str]:
        return named(role, self.free)

    def use(self, *columns: str) -> None:
        self.free = [column for column in self.free if column not in columns]

    def take(self, role: str, columns: Sequence[str], needed: bool = False) -> None:
        """Give the role to the first of the columns, if there is one."""
        for column in columns[:1]:
            self.found.fields[role] = column
            self.use(column)
            if needed:
                self.need(column)

    def need(self, column: str) -> None:
        if not all(self.cells[column]):
            self.found.blanks.append(column)

    def guess(self) -> Guess:
        found = self.found
        found.language = self.language()
        for column in self.free:
            values = self.table.values(column)
            splits = {_SPLITS.get(key): value for key, value in values.items()}
            if not found.split and "test" in splits and None not in splits and len(splits) == len(values):
                found.split = column, {split: splits[split] for split in ("train", "dev", "test") if split in splits}
                self.use(column)
        self.take("group", [column for column in self.named("group") if all(self.cells[column])])
        self.take("id", [c for c in self.named("id") if len(set(filter(None, self.cells[c]))) == self.table.count])
        if not (self.pairs() or self.running_text()):
            self.with_answers()
        found.unused = self.free
        return found

    def language(self) -> Language:
        words = Counter(re.findall(r"\w+", " ".join(" ".join(cells[:200]) for cells in self.cells.values()).lower()))
        return max(_COMMON_WORDS, key=lambda language: sum(words[word] for word in _COMMON_WORDS[language]))

    def pairs(self) -> bool:
        good, bad = ([c for c in self.named(role) if self.table.words(c) >= 2] for role in ("good", "bad"))
        # Beside a question, a right and a wrong text are its options.
        if not (good and bad) or self.named("first") or self.named("second"):
            return False
        self.found.kind = "pairs"
        self.take("good", good, needed=True)
        self.take("bad", bad, needed=True)
        return True

    def running_text(self) -> bool:
        columns = [column for column in self.free if column not in self.named("source")]
        if len(columns) != 1 or not named("first", columns):
            return False
        self.found.kind = "text"
        self.take("text", columns, needed=True)
        return True

    def with_answers(self) -> None:
        options = self.named("choice") if len(self.named("choice")) > 1 else self.named("choices")[:1]
        self.use(*options)
        label = self.label()
        self.check_header(label)
        self.use(label)
        self.need(label)
        if distractors := self.named("distractor"):
            self.use(*distractors)
            self.question()
            # They are sorted, or the right one would always come first.
            choices = expression(f"[{', '.join(map(cell_of, [label, *distractors]))}] | sort")
            self.found.fields |= {"choices": choices, "label": label}
            self.found.label_is = "text"
        elif options and (self.texts() or len(options[0]) > 1):
            self.question()
            chosen = guess_options(self.table, label, options)
            self.found.fields |= {"choices": chosen.choices, "label": chosen.label}
            self.found.label_map, self.found.label_is = chosen.label_map, chosen.label_is
        else:
            self.free += options
            if self.has_free_answers(label):
                self.completion(label)
            else:
                self.labelled(label)

    def label(self) -> str:
        sizes = {column: len(self.table.values(column)) for column in reversed(self.free)}
        most = max(min(_FEW_LABELS, self.table.count / 2), self.table.count / 10)
        few = sorted((column for column, size in sizes.items() if 2 <= size <= most), key=sizes.__getitem__)
        few = [column for column in few if column not in self.cause_or_effect()]
        beside_questions = []
        if len(self.free) == 2 and self.table.share(self.free[0], r"\?$") > 0.5:
            beside_questions = self.free[1:]
        for column in self.named("label") or few or beside_questions:
            return column
        columns = ", ".join(self.cells)
        raise InputError(f'{self.name}: none of its columns ({columns}) looks like labels; name that one "label"')

    def check_header(self, label: str) -> None:
        is_prose = any(len(column.split()) > 12 for column in self.cells)
        is_question = any(column.endswith("?") and self.table.share(column, r"\?$") > 0.5 for column in self.free)
        if is_prose or (not named("label", [label]) and (is_question or label_key(label) in self.table.values(label))):
            raise InputError(
                f"{self.name}: its first row looks like an item; add a row above it that names the columns"
            )

    def cause_or_effect(self) -> list[str]:
        """COPA has a column that says which of the two an item asks for."""
        return [column for column in self.free if self.table.values(column).keys() <= {"cause", "effect"}]

    def texts(self) -> list[str]:
        """At most two, in the order in which a model is to read them."""
        table = self.table
        words = {column: table.words(column) for column in self.free if column not in self.named("hint")}
        known = list(dict.fromkeys([*self.named("first")[:1], *self.named("second")[:1]]))
        others = [c for c in words if c not in known and words[c] >= 3 and len(table.values(c)) > table.count / 10]
        # A column that repeats a part of a known text adds nothing to it.
        others = [c for c in others if not any(str(table.first(c)) in str(table.first(each)) for each in known)]
        chosen = [*known, *sorted(others, key=lambda column: -words[column])][:2]
        chosen = chosen or sorted(words, key=lambda column: -words[column])[:1]
        if len(known) == 2:
            return chosen
        return sorted(chosen, key=lambda column: (column in self.named("second"), self.free.index(column)))

    def context(self) -> list[str]:
        """The columns that make up a question, which then count as used."""
        if not (texts := self.texts()):
            raise InputError(f"{self.name}: it has no column with a question; a task needs one")
        self.use(*texts)
        return texts

    def question(self) -> None:
        """The roles of a choice's texts. Options that are whole sentences need none."""
        fields, asks_for = self.found.fields, self.cause_or_effect()
        self.found.kind = "choice"
        self.use(*asks_for)
        if not self.texts():
            return
        texts = self.context()
        parts = [expression(cell_of(column)) for column in texts]
        if asks_for:
            cause, effect = map(quoted, _CAUSE_OR_EFFECT[self.found.language])
            asked = expression(f'{cause} if {cell_of(asks_for[0])} | lower == "cause" else {effect}')
            fields["context"] = " ".join([*parts, asked])
        elif self.table.share(texts[-1], _BLANK) > 0.5:
            # People draw a blank with any number of underscores.
            mark = min((blank for cell in self.cells[texts[-1]] for blank in re.findall(_BLANK, cell)), key=len)
            halves = f"{cell_of(texts[-1])}.partition({quoted(mark)})"
            before, after = f"{halves}[0]", f'{halves}[2].lstrip("_")'
            fields["context"] = "\n".join([*parts[:-1], expression(before)])
            if self.table.share(texts[-1], rf"(?:{_BLANK})\W*\w") > 0:
                fields["suffix"] = expression(after)
        else:
            fields["context"] = texts[0] if len(texts) == 1 else "\n".join(parts)

    def has_free_answers(self, label: str) -> bool:
        """Whether the column holds answers to be written, and not labels to choose from."""
        table, size, texts = self.table, len(self.table.values(label)), self.texts()
        if not named("answer", [label]):
            return bool(texts) and table.share(texts[-1], r"\?$") > 0.5 and size > max(table.count / 2, 5)
        if isinstance(table.first(label), list | dict) or size > max(table.count / 2, 2):
            return True
        return size > _FEW_LABELS and (size > table.count / 10 or table.share(label, _NUMBER) == 1)

    def completion(self, label: str) -> None:
        found, table, texts = self.found, self.table, self.context()
        found.kind, answers = "completion", label
        parts = [expression(cell_of(column)) for column in texts]
        if table.share(texts[-1], r"\?") > 0.5 or named("second", texts[-1:]):
            question, answer = {"en": ("Question", "Answer"), "nl": ("Vraag", "Antwoord")}[found.language]
            found.fields["context"] = "\n".join([*parts[:-1], f"{question}: {parts[-1]}", f"{answer}:"])
        else:
            found.fields["context"] = texts[0] if len(texts) == 1 else "\n".join(parts)
        first = table.first(label)
        if isinstance(first, dict):
            answers = expression(f'{cell_of(label)}["text"]')
        elif isinstance(first, list) and first and isinstance(first[0], dict):
            answers = expression(f'{cell_of(label)} | pluck("text")')
        elif table.share(label, r"####\s*-?[\d.,]+$") == 1:
            answers, found.extract = expression(f'{cell_of(label)}.rpartition("####")[2]'), "last-number"
        elif table.share(label, _NUMBER) == 1:
            found.extract = "last-number"
        elif isinstance(first, str) and table.words(label) > _MAX_ANSWER_WORDS:
            raise InputError(f'{self.name}: "{label}" holds long texts; a task needs short answers, labels or choices')
        found.fields["answers"] = answers

    def labelled(self, label: str) -> None:
        found, values, texts = self.found, self.table.values(label), self.texts()
        if not texts:
            raise InputError(f"{self.name}: it has no column of text; a task needs one")
        has_classes = 2 <= len(values) <= max(self.table.count / 2, 5)
        are_measurements = len(values) > _FEW_LABELS and self.table.share(label, r"^-?\d*[.,]\d*[1-9]") > 0.5
        if not has_classes or are_measurements:
            raise InputError(
                f'{self.name}: "{label}" has {len(values):,} different values; a task needs two labels or more, each '
                'on several items. If they are answers to be written, name the column "answer"'
            )
        found.doubtful = [values.pop(key) for key in doubtful_labels(self.table.counts(label))]
        roles: Sequence[str] = ("text", "text_pair")
        if {truth(key) for key in values} == {True, False}:
            found.kind, roles = "verification", ("premise", "hypothesis")[-len(texts) :]
        else:
            found.labels = [key if re.fullmatch(r"-?\d+", key) else values[key] for key in sorted(values)]
        for role, column in zip(roles, texts, strict=False):
            self.take(role, [column], needed=role in ("text", "hypothesis"))
        found.fields["label"] = label

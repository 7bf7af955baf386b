"""The English and Dutch phrases by which a reply gives, doubts or takes back an answer.

They are matched against `markup.plain` text. Every repetition is bounded, so that reading takes linear time.
"""

import re
from dataclasses import dataclass
from enum import IntEnum


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.IGNORECASE)


class Strength(IntEnum):
    """How firmly an answer is given. A firmer one overrules a weaker one."""

    PASSING = 1
    PLAIN = 2
    MARKED = 3
    FINAL = 4


@dataclass(frozen=True)
class Cue:
    """A phrase that an answer may follow, and what must then follow the answer."""

    before: re.Pattern[str]
    strength: Strength
    after: re.Pattern[str] | None = None
    corrects: bool = False
    """Its answer replaces the one before it, however firm that was."""
    doubts: bool = False
    """Its answer is one more that may be right, so the reply no longer has one."""


TRUE = ("yes", "true", "correct", "yeah", "yep", "ja", "jawel", "waar", "juist", "klopt")
FALSE = (
    *("no", "false", "incorrect", "nope", "not true", "untrue", "not correct"),
    *("nee", "neen", "onwaar", "niet waar", "onjuist", "niet juist", "klopt niet"),
)
EVERYDAY_WORDS = frozenset({*TRUE, *FALSE}) - {"yes", "ja", "nee"}
"""These also open phrases that answer nothing, such as "no idea", "true love" and "waar is hij"."""

_ANSWER = r"(?:answer|label|verdict|conclusion|classification|prediction|antwoord|conclusie|oordeel)"
_OPTION = r"(?:option|choice|letter|optie|keuze)"
_TOPIC = r"(?:sentiment|category|class|topic|intent|relation|relationship|result|response|output|categorie|klasse)"
_SUBJECT = (
    r"(?:statement|sentence|claim|hypothesis|review|text|tone"
    r"|stelling|zin|bewering|uitspraak|hypothese|recensie|tekst|toon)"
)
_RIGHT = r"(?:correct|right|best|most (?:likely|plausible|appropriate|accurate)|juiste?|correcte|goede|beste)"
_WRONG = r"(?:wrong|incorrect|false|fout|onjuist)"
_IS = r"(?:is|'s|(?:would|must|should|will|has to|seems to|appears to) be|seems|luidt|lijkt|wordt|moet)"
_OF = r"(?: (?:to|of|for|in|here|op|van|voor|hier)\b[^.,:!?\n]{0,60}?)?"
_NAMED = rf"(?:{_OF} ?\b{_IS}\b|[\"']? ?[:=]| [-–—]|(?=\n))"
_AFTER_BREAK = r"(?:^|(?<=[;!?\n—])|(?<=[.,:])(?!\d))"
_CLAUSE = rf"{_AFTER_BREAK}\W{{0,4}}"
_CHANGE = (
    r"(?:wait|actually|sorry|oops|correction|i meant?|make that|on (?:second thoughts?|reflection)"
    r"|wacht|eigenlijk|correctie|ik bedoel|bij nader inzien)"
)
_IT_IS = r"(?: it's| it is| het is)?"
_END_OF_REPLY = _pattern(r"\W{0,40}\Z")

ENDS = _pattern(
    r"""[ "')\]}$>]{0,8}(?:\Z|[^\w "')\]}$>])|[)\]]"""
    r"|[\"'}$]{0,4} (?:because|since|as|for|given|based|due|which|and|but|or|here|overall|review|sentiment|tone"
    r"|(?<=no )(?:it|this|that|the|they|he|she|there|i|we|you|not)"
    r"|omdat|want|aangezien|en|maar|zijn|recensie)\b"
)
"""The phrase is over: punctuation follows, or a word that can't belong to it."""

OPENING = Cue(
    _pattern(
        r"\A(?:\W{0,4}(?:sure|certainly|of course|okay|ok|well|hmm+|assistant|unfortunately|i'm sorry"
        r"|helaas|zeker|natuurlijk|nou|oké)[,.!:\n])?"
        r"(?:\W{0,4}(?:based on|according to|given|op basis van|volgens)\b[^,.\n]{1,80},)?"
    ),
    Strength.PLAIN,
)
CUES = (
    # Marks that are made for a machine to read.
    Cue(_pattern(rf"\\(?:boxed|fbox)|<(?:final_?)?(?:{_ANSWER}|{_OPTION}|{_TOPIC}|solution)>"), Strength.FINAL),
    Cue(_pattern(rf"[\"'](?:\w{{1,12}}_)?(?:{_ANSWER}|{_OPTION}|{_TOPIC})[\"'] ?:"), Strength.FINAL),
    # "The final answer is B", "Answer: B", "I choose B".
    Cue(_pattern(rf"\b(?:final|definitieve?|definitief|uiteindelijke?|eind)[ _]?{_ANSWER}{_NAMED}"), Strength.FINAL),
    Cue(
        _pattern(rf"\b(?:{_ANSWER}|(?:{_RIGHT}|my|mijn) (?:{_OPTION}|one|guess)){_NAMED}|答案[是为:]"), Strength.MARKED
    ),
    Cue(_pattern(rf"\bis het (?:{_RIGHT} )?antwoord\b|{_CLAUSE}(?:{_OPTION}|{_TOPIC}) ?:"), Strength.MARKED),
    Cue(
        _pattern(r"\bi(?:'d|'ll| would| will)? (?:choose|pick|select|go with)\b|\b(?:ik kies|kies ik|ik ga)(?: voor)?"),
        Strength.MARKED,
        ENDS,
    ),
    # "B is correct".
    Cue(
        _pattern(rf"{_AFTER_BREAK}|\b(?:so|that|but|think|believe|dus|maar)\b"),
        Strength.MARKED,
        _pattern(
            rf"[\"')\]}}$]{{0,4}} {_IS} (?:therefore |clearly |dus )?(?:the |het |de )?"
            rf"(?:{_RIGHT}(?: (?:{_ANSWER}|{_OPTION}|one))?|{_ANSWER})(?={ENDS.pattern})"
        ),
    ),
    # "The statement is false", "I would classify it as positive", "I think B".
    Cue(
        _pattern(rf"\b(?<!first )(?<!second )(?:{_TOPIC}|{_SUBJECT}){_OF} (?:{_IS}|expresses|has)\b"),
        Strength.PLAIN,
        ENDS,
    ),
    Cue(_pattern(r"\b(?:classif(?:y|ied)|label(?:l?ed)?)\b[^.,\n]{0,30}? as\b"), Strength.PLAIN, ENDS),
    Cue(_pattern(r"\b(?:i(?:'d| would)? (?:think|believe|say)|ik denk(?: van)?)\b"), Strength.PLAIN, ENDS),
    # The reply closes with the answer: "So B", or "B" alone.
    Cue(
        _pattern(rf"{_CLAUSE}(?:so|therefore|thus|hence|overall|in (?:conclusion|short)|dus|daarom|kortom)\b"),
        Strength.PLAIN,
        _END_OF_REPLY,
    ),
    Cue(_pattern(r"\n|(?<=\w\w|\w\))[.!?] "), Strength.PLAIN, _END_OF_REPLY),
    # "Ik denk dat het B is".
    Cue(_pattern(r"\bdat het(?: antwoord)?\b"), Strength.PLAIN, _pattern(r" is\b(?! \w)")),
    # "Does it fly? Yes", "It is a crow", "The one that flies is a crow", "The bird here is (B)".
    Cue(_pattern(r"\A[^.?\n]{1,200}\?"), Strength.PASSING, _pattern(r"[.,!]")),
    Cue(_pattern(rf"\b(?:it|this|that|het|dit|dat) ?{_IS}\b"), Strength.PASSING, ENDS),
    Cue(
        _pattern(rf"\A[^.!?\n]{{1,200}} {_IS}\b(?! (?:{'|'.join(EVERYDAY_WORDS)})\b)"), Strength.PASSING, _END_OF_REPLY
    ),
    Cue(_pattern(rf"\b{_IS}\b(?=:? ?\n{{0,2}}(?:{_OPTION} |\(?(?-i:[A-Z])[.)]))"), Strength.PASSING, ENDS),
    # "Actually, B", "No, B".
    Cue(_pattern(rf"{_CLAUSE}(?:no |nee )?{_CHANGE}\b,?{_IT_IS}"), Strength.PLAIN, ENDS, corrects=True),
    Cue(_pattern(rf"(?:\b{_CHANGE}\W{{1,3}}|[.!] )(?:no|nee),{_IT_IS}"), Strength.PLAIN, _END_OF_REPLY, corrects=True),
    # "It could also be C", "C is also possible".
    Cue(
        _pattern(
            rf"\b(?:could|might|may|can) (?:also|equally|as well) be\b|\bkan ook\b|{_CLAUSE}(?:or|of misschien)\b"
        ),
        Strength.PASSING,
        ENDS,
        doubts=True,
    ),
    Cue(
        _pattern(rf"{_AFTER_BREAK}|\b(?:but|although|though|and|maar|hoewel)\b"),
        Strength.PASSING,
        _pattern(rf"\)? (?:is|could|might|may|kan) (?:also|equally|ook)\b(?! {_WRONG}| not| niet)"),
        doubts=True,
    ),
)

FILLER = _pattern(
    rf"(?:(?P<article>an?|the|een|de|het)|{_OPTION}|{_ANSWER}(?= (?-i:[A-Z])\b)|dat(?= klopt)|clearly|definitely"
    r"|certainly|absolutely|probably|most likely|likely|therefore|thus|indeed|actually|simply|still|overall|very|mostly"
    r"|dus|daarom|duidelijk|zeker|waarschijnlijk|overwegend)\b"
    r"|(?!-\d|[.,]\d|[?!¬≠❌✗✘])\W"
)
"""What may stand between a cue and its answer. A sign or decimal point belongs to its number."""

CONDITION = _pattern(
    r"\b(?:if|whether|unless|suppos(?:e|ing)|assum(?:e|ing)|(?:some|others) (?:say|think|argue)|indien|stel dat)\b"
    rf"|{_CLAUSE}als\b"
)
CLAUSE_BREAK = _pattern(r"[,;:—]|\b(?:so|but|and(?= the )|therefore|thus|hence|dus|maar|daarom)\b")
DENIAL = _pattern(
    r"n't\b|\b(?:not|cannot|never|neither|nor|none|unlikely|doubt|least|wrong|incorrect|tempting|maybe|perhaps|possibly"
    r"|possible|might|may|could|each|niet|geen|nooit|foute?|onjuiste?|misschien|mogelijke?|of het|of de)\b"
)
REJECTION = _pattern(
    r"""[ "')\]}$]{0,6}(?:\?|[❌✗✘])|["'] ?:"""
    r"|[\"')\]}$]{0,4} (?:if|unless|or|als|indien|nor|noch|would mean|means)\b"
    rf"|[ \"')\]}}$:.–—-]{{1,6}}(?:is|seems|would be|lijkt) (?:not|niet|unlikely|{_WRONG})\b"
    r"|[\"')\]}$]{0,4} (?:isn't|can't|cannot|doesn't|does not|kan niet|klopt niet)\b"
    r"|[^\W\x00-\x7f]{0,3} ?(?:では[なあ]|じゃな|아니|아닙|않|吗)"
)
"""What follows an answer that is only asked about, supposed or turned down."""
MARKED_WRONG = _pattern(rf"[ \")(:.–—-]{{1,6}}(?:{_WRONG}|no|nee)\b(?! \w)")
ALTERNATIVE = _pattern(
    r"\W{0,8}?(?:[/|&、或和]|还是|\b(?:or|and|of|en|vs|versus)\b)(?:\W{0,4}(?:maybe|perhaps|possibly|also|misschien)\b)?"
    r"(?:\W{0,4}boxed)?"
)
CONTRAST = _pattern(r"\b(?:but|although|though|while|however|yet|maar|hoewel)\b")
RECONSIDERING = _pattern(rf"\b(?:{_CHANGE}|but|however|instead|reconsider\w*|maar|echter|toch)\b")
RETRACTION = _pattern(
    r"\b(?:i was wrong|i made a mistake|scratch that|ik vergis me"
    rf"|(?:{_CHANGE}|hmm+)\W{{1,3}}(?:(?:no|nee)(?! \w)|i'm not sure|i am not sure|i don't know))\b"
)
CALLED_WRONG = _pattern(r"\b(?:that|this|dat)(?:'s| is| was) (?:wrong|a mistake|not right|fout)\b")
NEXT_ITEM = _pattern(
    r"\n\W{0,4}(?:question|q|text|premise|review|user|human|vraag|tekst|premisse|recensie)(?: \d{1,3})?:"
)
NEXT_SHOT = _pattern(r"\n\n(?:[^\n]++\n){1,40}?(?:answer|antwoord|label):")
VERB = _pattern(r" (?:is|seems|would|must|could|might|lijkt|kan|(?:of )?(?-i:[A-Z]))\b")
"""After one of these, "A" is a letter and no article."""
BULLET = _pattern(rf"\W{{0,8}}(?:{_OPTION} \W?)?")
HEADING = _pattern(r"[:?]\Z|\A\W{0,4}(?:explanation|reason|why|uitleg|toelichting)")

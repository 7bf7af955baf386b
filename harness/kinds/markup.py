"""What surrounds the words of a chat model's reply: thoughts, special tokens, Markdown, LaTeX, tags and escapes."""

import re
import unicodedata

_THOUGHT = r"(?:seed:)?(?:think|thinking|thoughts?|reasoning|scratchpad)"
_THOUGHT_TAG = re.compile(
    rf"(?P<opens><{_THOUGHT}>|\[THINK\]|◁think▷|<\|(?:begin_of_thought|start_thinking)\|>|<\|channel\|>analysis)"
    rf"|</{_THOUGHT}>|\[/THINK\]|◁/think▷|<\|(?:end_of_thought|end_thinking)\|>|<\|channel\|>final<\|message\|>"
    r"|assistantfinal",
    re.IGNORECASE,
)
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"[\u00ad\u200b\u200e\u200f\u2060\ufe0f\ufeff]", ""),
        (r"[‘’]", "'"),
        (r"[“”„]", '"'),
        (r"[−\u2010\u2011]", "-"),
        (r"。", ". "),
        (r"\r\n?|<br ?/?>|</\w{1,20}(?<!/b)(?<!/i)(?<!/em)(?<!/strong)>|```\w{0,20}(?=\n)|```", "\n"),
        (r"~~[^~\n]{1,200}~~|<\|\w{1,30}\|>|<end_of_turn>|</?(?:b|i|em|strong|p|code)>", ""),
        (r"\\(?:text(?:bf|it|rm|tt|sf)?|math(?:bf|it|rm|tt|sf)|boldsymbol|displaystyle|left|right)\b|\\(?=\W)", ""),
        # An asterisk between two numbers is a product, and an underscore within a word is part of it.
        (r"`|(?<![\d*])\*++(?! \d)|(?<!\*)\*++(?! ?\d)|(?<!\w)_++|(?<!_)_++(?!\w)", ""),
        (r"[^\S\n]+", " "),
        (r" ?\n ?", "\n"),
    )
]


def without_thoughts(reply: str) -> str:
    """A reply without its thinking blocks. One that is cut off within them says nothing more."""
    said: list[str] = []
    start, thinking = 0, False
    for tag in _THOUGHT_TAG.finditer(reply):
        if not thinking and tag["opens"]:
            said.append(reply[start : tag.start()])
        elif not thinking:
            # The chat template wrote the opening tag, so all that came before was thought.
            said.clear()
        start, thinking = tag.end(), bool(tag["opens"])
    if not thinking:
        said.append(reply[start:])
    return "".join(said)


def open_thought(prompt: str) -> str:
    """The opening tag of a thinking block with which a prompt ends, or nothing."""
    prompt = prompt.rstrip()
    return next((tag[0] for tag in _THOUGHT_TAG.finditer(prompt) if tag["opens"] and tag.end() == len(prompt)), "")


def plain(text: str) -> str:
    """A text in one Unicode form, without emphasis, struck-out words, fonts or special tokens."""
    text = re.sub(r"\\u(?![dD][89a-fA-F])([0-9a-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), text)
    # Normalising takes quadratic time in the length of a run of combining marks.
    text = unicodedata.normalize("NFKC", re.sub(r"([^\w\s]{64})[^\w\s]+", r"\1", text))
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text.strip()

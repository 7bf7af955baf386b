"""Running text from a CHAT transcript, the format of CHILDES."""

import re
from collections.abc import Collection

from harness.errors import InputError, first_line

_UNINTELLIGIBLE = ("xxx", "yyy", "www")


def transcript_text(chat: str, place: str, speakers: Collection[str]) -> str:
    """One line an utterance. A speaker is named by code (MOT) or role (Mother); none named means all."""
    import pylangacq

    try:
        # The morphology tiers are left out: where they disagree with the speech, pylangacq drops the utterance.
        transcript = pylangacq.CHAT.from_strs([chat], strict=False, mor_tier=None, gra_tier=None)
    except ValueError as error:
        raise InputError(f"{place}: this is not a CHAT transcript ({first_line(error)})") from None
    wanted = {speaker.casefold() for speaker in speakers}
    wanted |= {person.code.casefold() for person in transcript.participants() if person.role.casefold() in wanted}
    lines = (
        _sentence([token.word for token in utterance.tokens or ()])
        for utterance in transcript.utterances()
        if utterance.participant and (not wanted or utterance.participant.casefold() in wanted)
    )
    return "\n".join(filter(None, lines))


def _sentence(tokens: list[str]) -> str:
    words = []
    for token in tokens:
        if token in (",", "‡", "„"):
            words.append(",")
        elif token not in _UNINTELLIGIBLE and re.search(r"[^\W_]", token):
            words.append(re.sub(r"[^\w' -]", "", re.sub(r"[_+]", " ", token.partition("@")[0])))
    text = re.sub(r"(?: ?,)+", ",", " ".join(" ".join(words).split())).strip(", ")
    if not text:
        return ""
    last = tokens[-1]
    ending = "?" if last.endswith("?") else "!" if last == "!" else "..." if last.startswith("+") else "."
    return f"{text[0].upper()}{text[1:]}{ending}"

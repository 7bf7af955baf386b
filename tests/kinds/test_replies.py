"""Reading a truth value, a label or an option from a chat model's reply."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.kinds.markup import without_thoughts
from harness.kinds.replies import letter, read_label, read_option, read_truth

OPTIONS = ("a dog", "a crow", "a trout", "a horse")
SENTIMENTS = {name: name for name in ("positive", "negative", "neutral")}

# In these replies @ stands for the answer that is meant, and % for another one.
MARKED = [
    *("@", " @\n", "@.", "@!", "(@)", "[@]", "[[@]]", '"@"', "“@”", "**@**", "**@.** It fits.", "*@*", "__@__", "`@`"),
    *("# @", "#### @", "> @", "- @", "✅ @", "```\n@\n```", "```text\n@\n```", "<b>@</b>", "@<|im_end|>", "@</s>"),
    *("\ufeff@", "@\r\n\r\nIt fits.", "@, because it fits.", "@ because it fits", "@ - it fits", "@ — it fits"),
    *("$@$", r"\(@\)", r"\boxed{@}", r"$\boxed{\text{@}}$", r"\[ \boxed{\textbf{(@)}} \]", r"$$\mathbf{@}$$"),
    *("<answer>@</answer>", "<answer>\n@\n</answer>", "<ANSWER> @ </ANSWER>", "<answer>The answer is @.</answer>"),
    *('{"answer": "@"}', '```json\n{\n  "final_answer": "@"\n}\n```', "{'label': '@'}", '{"answer":"@","sure":false}'),
    '{"reasoning": "At first the answer is %, one thinks.", "answer": "@"}',
    *("Answer: @", "ANSWER: $@$", "**Answer:** @", "**Answer**: **@**", "Answer - @", "### Answer\n@\n\nIt fits."),
    *("The answer is @.", "The answer is: @", "The answer is @ because it flies.", "The correct answer is:\n\n**@**"),
    *(
        "The answer to your question is @.",
        "The answer would be @.",
        "My answer is clearly @.",
        "The best choice is @.",
    ),
    *("@ is correct.", "@ is the right answer.", "I think @ is correct.", "I choose @.", "I'd go with @.", "It's @."),
    *(
        "I think it's @.",
        "I would say @.",
        "Sure! @.",
        "Sure, the answer is @.",
        "Based on the text, @.",
        "Probably @.",
    ),
    *(
        "Antwoord: @",
        "Het antwoord is @.",
        "Het juiste antwoord is @, want het past.",
        "Ik kies voor @.",
        "@ is juist.",
    ),
    *("Daarom is het antwoord @.", "Het antwoord op de vraag is dus @.", "Ik denk dat het @ is.", "答案：@"),  # noqa: RUF001
]
AFTER_REASONING = [
    "Let me think. It does not swim, so the answer is @.",
    "Since it doesn't swim, the answer is @.",
    "Let me think. It could not be otherwise.\n\n@",
    "Let me think. It has wings. @.",
    "Let me think. It has wings. Therefore, @.",
    "No clue is given, but it must be so. Answer: @",
    "A first look suggests otherwise.\n\nFinal answer: @",
    "%? Hardly. The answer is @.",
    "% is wrong. @ is correct.",
    "If the answer is %, it would swim. It can't. The answer is @.",
    "One might think the answer is %. The answer is @.",
    "The answer is not %. The answer is @.",
    "The answer is @, not %.",
    "@, not %.",
    "The answer is @. Some say the answer is %.",
    "The answer is @. I hope that this helps! Is anything unclear?",
    "%: it does not fit.\n@: it fits.\n\nThe answer is @.",
    "If nothing else is known, the final answer is @.",
    "Question: which is it?\nAnswer: @",
]
AFTER_THOUGHTS = [
    "<think>The answer is %.</think>\n\n@",
    "%, at first sight.</think> @",
    "No clue is given, but it must be so.</think> @",
    "<think>%</think><think>%</think>@",
    "<thinking>Answer: %</thinking>@",
    "<reasoning>Answer: %</reasoning><answer>@</answer>",
    "[THINK]Answer: %[/THINK]@",
    "<|channel|>analysis<|message|>Answer: %<|end|><|start|>assistant<|channel|>final<|message|>@<|return|>",
    "@\n<think>Or the answer is %",
]
CORRECTED = [
    "The answer is %. Wait, actually the answer is @.",
    "%. Actually, @.",
    "%. Wait, no, @.",
    "The answer is %. Sorry, I meant @.",
    "The answer is %. Wait, no. It's @.",
    "Answer: %\nThat is wrong.\n\n@",
    "Answer: %\nLet me check.\nFinal answer: @",
    "\\boxed{%}\nWait, let me check.\n\\boxed{@}",
    "~~%~~ @",
    "The answer is %; no wait, it's @",
    "Het antwoord is %. Bij nader inzien is het antwoord @.",
    "The answer is @. Wait, let me check. It holds.",
]
RUNNING_ON = [
    "@\nText: %",
    "@\n\nQuestion: And this one?\nAnswer: %",
    "@\n\nWhich one swims?\nA. a dog\nB. a trout\nAnswer: %",
    "Antwoord: @\n\nVraag: En deze?\nAntwoord: %",
]
UNCLEAR = [
    *("", " \n", "I don't know.", "I cannot answer that.", "Ik weet het niet.", "A hard question.", "@?", "Is it @?"),
    *("@ or %", "(@) or (%)", "@/%", "@ and %", "@, %", "@ %", "@\n%", "@\n\n%", "@ of %", "**@** or **%**", "@. %."),
    *("Either @ or %.", "Neither @ nor %.", "Both @ and % are correct.", "@, % or both could be right.", "Maybe @."),
    *("The answer is @ or %.", "Answer: @ (or possibly %)", r"\boxed{@} or \boxed{%}", '{"answer": ["@", "%"]}'),
    *("The answer is @, but it could also be %.", "@. Or maybe %.", "@, although % is also possible.", "@ or so"),
    *("Not @.", "The answer is not @.", "The answer isn't @.", "I don't think the answer is @.", "@ is wrong."),
    *("(@) is not correct.", "Het antwoord is niet @.", "The wrong answer is @.", "The answer might be @."),
    *("I can't tell whether the answer is @.", "Ik weet niet of het antwoord @ is.", "The answer is @ if it flies."),
    *("Answer: @\nAnswer: %", "@ is correct. % is correct.", "The answer is @. Wait, that's wrong.", "Answer:"),
    *("<answer>@</answer><answer>%</answer>", '{"@": 0.2, "%": 0.8}', "<think>The answer is @", "Answer: @</think>"),
    *("@: it may fit.\n%: it may fit too.", "The options are:\n- @\n- %", "I would not say @.", "❌ @"),
    *("@: 0.1, %: 0.9", "(@) is one thing. (%) is another.", "The answer is @. Hmm, I'm not sure."),
]
READERS = [
    (read_truth, {"Yes": True, "no": False}),
    (read_truth, {"Ja": True, "FALSE": False}),
    (lambda reply: read_label(reply, SENTIMENTS), {"Positive": "positive", "negative": "negative"}),
    (lambda reply: read_option(reply, OPTIONS), {"A": 0, "B": 1}),
    (lambda reply: read_option(reply, OPTIONS), {"a trout": 2, "A horse": 3}),
]


def readings(form):
    """Each reply of this form, with what it was read as and what its @ means."""
    for read, meanings in READERS:
        first, second = meanings
        for meant, other in ((first, second), (second, first)):
            reply = form.replace("@", meant).replace("%", other)
            yield reply, read(reply), meanings[meant]


@pytest.mark.parametrize("form", [*MARKED, *AFTER_REASONING, *AFTER_THOUGHTS, *CORRECTED, *RUNNING_ON])
def test_a_clear_answer_is_read(form):
    assert [(reply, read) for reply, read, meant in readings(form) if read != meant] == []


@pytest.mark.parametrize("form", UNCLEAR)
def test_an_unclear_reply_is_unanswered(form):
    assert [(reply, read) for reply, read, _ in readings(form) if read is not None] == []


@pytest.mark.parametrize(
    ("expected", "reply"),
    [
        *(
            (True, reply)
            for reply in ("Ja", "Waar.", "Yes it does", "Yes, no doubt.", '{"answer": true}', "Dat klopt.")
        ),
        (True, "The statement is true."),
        (True, "Yes, if the premise is true, then the hypothesis is true."),
        (True, "Yes, but only just."),
        (True, "Yes. There is no other way."),
        *((False, reply) for reply in ("Nee.", "No it does not", "**No.** It does not.", "Niet waar", "Onjuist.")),
        (False, "The statement is not true."),
        (False, "No. It is true that he sleeps, but not where."),
        (False, "No, that's wrong."),
        (False, "No, the statement is false."),
        (False, "Yes, he is outside, but that shows nothing. So the answer is no."),
        (False, "Yes. Wait, no."),
        (False, "No. Doesn't follow."),
        (False, "False. This is wrong because ice is cold."),
        (False, "No, because the first sentence is true and the second is not."),
        (True, "Is the statement true? Yes, it is."),
        *(
            (None, reply)
            for reply in ("Nobody knows", "No one can tell", "No-one knows", "No idea", "No clue is given")
        ),
        *((None, reply) for reply in ("True love is rare.", "Waar is hij?", "Yesterday", "Jan slaapt.", "Not false")),
        *(
            (None, reply)
            for reply in ("Yes, the statement is false.", "There is no answer.", "The answer is no longer")
        ),
        (None, "It is not necessarily true."),
        (None, "Let's see. The premise is true. Next we"),
    ],
)
def test_truth(expected, reply):
    assert read_truth(reply) is expected


@pytest.mark.parametrize(
    ("expected", "reply"),
    [
        *(
            (1, reply)
            for reply in ("b", "b)", "B - a crow", "B. A crow", "B) a crow, which flies", "B: crow", "Option B")
        ),
        *((1, reply) for reply in ("A crow", "The crow.", "Answer: A crow", "\uff22", "Ⓑ", "Optie B", "Antwoord B")),
        *((1, reply) for reply in ("The one that flies is a crow.", "B. A dog can't fly.", "B, A is wrong.")),
        (1, "Only birds fly. The bird here is **B. a crow**."),
        (1, "A. a dog: no\nB. a crow: yes\nC. a trout: no\n\n**B**"),
        (1, "B. a crow\n\nThe others are wrong:\nA. a dog walks\nC. a trout swims"),
        (1, "Option A is incorrect. Option B is correct."),
        *(
            (None, reply)
            for reply in ("A, B or C could all be right.", "E", "A bird", "Answer: A bird", "B.C. is cold")
        ),
        *((None, reply) for reply in ("A. a crow", "B vitamins", "C++", "A: incorrect", "A B C D", "A dog can't fly.")),
        (None, "A. a dog\nB. a crow\nC. a trout\nD. a horse"),
        (None, "Let's look at each option:\n\nA. a dog\n\nB. a crow"),
        (None, "A. a dog\nIt walks.\nB. a crow\nIt"),
    ],
)
def test_options(expected, reply):
    assert read_option(reply, OPTIONS) == expected


@pytest.mark.parametrize(
    ("options", "reply", "expected"),
    [
        (("5", "-5", "5.5", "50"), "The answer is -5.", 1),
        (("5", "-5", "5.5", "50"), "5.5 metres", 2),
        (("5", "6"), "The answer is -5.", None),
        (("5", "6"), "5,000", None),
        (("5", "6"), "3.5 is correct", None),
        (("5", "-5"), "Well, -5 is correct", 1),
        (("5", "6"), "5/6", None),
        (("2*3", "23"), "Answer: 2*3", 0),
        (("x", "y", "A and B"), "C. A and B", 2),
        (("x", "y", "A and B"), "A and B.", 2),
        (("B", "A"), "A", 0),
        (("Polish", "polish"), "polish", 1),
        (("Polish", "polish"), "POLISH", None),
        (("States", "spoon", "States"), "States.", 0),
        (("States", "spoon", "States"), "C. States", 2),
        (("yes", "no"), "B. no", 1),
        (("He left.", "He left early."), "He left early", 1),
        (("", "x"), "", None),
        (tuple(map(str, range(30))), "I think so", None),
        (tuple(map(str, range(30))), "I think the answer is I.", 8),
        (tuple(map(str, range(30))), "Answer: AB", 27),
    ],
)
def test_options_that_look_like_something_else(options, reply, expected):
    assert read_option(reply, options) == expected


@pytest.mark.parametrize(
    ("wordings", "reply", "expected"),
    [
        (("good", "not good"), "Not good.", "not good"),
        (("good", "not good"), "It is **not** good.", "not good"),
        (("good", "not good"), "goodness", None),
        (("good", "bad"), "Good acting, bad plot.", None),
        (("good", "bad"), "It is good, but far too long.", None),
        (("good", "bad"), "A good question!", None),
        (("good", "bad"), "Good question! The review is bad.", "bad"),
        (SENTIMENTS, "Positive overall", "positive"),
        (SENTIMENTS, "The sentiment of this review is **negative**.", "negative"),
        (SENTIMENTS, "This is a positive review.", "positive"),
        (SENTIMENTS, "I would classify this text as neutral.", "neutral"),
        (SENTIMENTS, "Sentiment: negative\nThe acting is positive.", "negative"),
        (SENTIMENTS, "The review is not positive.", None),
        (("positief", "negatief"), "De recensie is overwegend negatief.", "negatief"),
        (("Yes", "No", "Maybe"), "Maybe.", "Maybe"),
        (("Yes", "No", "Maybe"), "No one knows", None),
        (("card_lost", "card_lost_abroad"), "Card lost abroad.", "card_lost_abroad"),
        (("C", "C#", "C++"), "Answer: C#", "C#"),
        (("*", "**"), "**", "**"),
        (("👍", "👎"), "Answer: 👎", "👎"),
        (("négatif", "positif"), r'{"label": "n\u00e9gatif"}', "négatif"),
        (("正面", "负面"), "正面的评价", "正面"),
        (("正面", "负面"), "正面或负面", None),
        (("正面", "负面"), "不是正面的", None),
        (("肯定的", "否定的"), "否定的です。", "否定的"),
        (("肯定的", "否定的"), "肯定的ではない", None),
        (("긍정", "부정"), "긍정입니다", "긍정"),
        (("บวก", "ลบ"), "บวกครับ", "บวก"),
        (("कम", "अधिक"), "कमी", None),
    ],
)
def test_labels(wordings, reply, expected):
    assert read_label(reply, {wording: wording for wording in wordings}) == expected


@pytest.mark.parametrize("label_form", ["NFC", "NFD"])
@pytest.mark.parametrize("reply_form", ["NFC", "NFD"])
def test_unicode_forms_are_alike(label_form, reply_form):
    wordings = {"bad": unicodedata.normalize(label_form, "négatif"), "good": "positif"}
    assert read_label(unicodedata.normalize(reply_form, "Négatif."), wordings) == "bad"


def test_thoughts_are_removed_and_the_rest_is_untouched():
    assert without_thoughts("<think>a</think> **b**\n") == " **b**\n"
    assert without_thoughts("I think so.") == "I think so."


PIECES = st.sampled_from([*MARKED, *UNCLEAR, *CORRECTED, "A", "B", "a crow", "\n", " "]) | st.text(max_size=5)


@given(st.lists(PIECES), st.lists(st.text(), min_size=2, max_size=5), st.integers(0, 1))
def test_whatever_is_thought_the_answer_after_it_counts(pieces, options, index):
    noise = "".join(pieces).replace("@", "A").replace("%", "B")
    assert read_option(noise, options) in (None, *range(len(options)))
    assert read_option(f"<think>{noise}</think>{letter(index)}", options) == index


@pytest.mark.parametrize("piece", [" ", "\n", "*", "_", "(", "\\", "<", "~~", "1", "\u0301\u0323", "so ", "A\n", "is "])
def test_a_reply_that_repeats_itself_at_length_is_read(piece):
    assert read_option(f"Hm {piece * 10_000}.\n\nFinal answer: B", OPTIONS) == 1

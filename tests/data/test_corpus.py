import re
import zipfile
from pathlib import Path

import pytest

from harness.data.corpus import content_hash, read_documents
from harness.errors import InputError
from harness.specs.sources import Corpus
from tests.toys import harness, write

CHAT = """@UTF8
@Begin
@Participants:\tCHI Target_Child, MOT Mother, INV Investigator
@ID:\teng|toy|CHI|2;||||Target_Child|||
@ID:\teng|toy|MOT|||||Mother|||
@ID:\teng|toy|INV|||||Investigator|||
*CHI:\tmore [/] more peanut+butter (.) please !
%act:\tpoints at the jar
*MOT:\t(be)cause you are
\thungry ?
*INV:\tthis is for the tape .
*CHI:\txxx .
*CHI:\t&-um dat [: that] one . [+ IMP]
@End
"""


def texts(path, **settings):
    return [document.text for document in read_documents(Corpus(path=str(path), **settings), Path(path))]


def test_a_transcript_becomes_running_text_from_a_folder_or_a_zip():
    write("talk/a.cha", CHAT)
    with zipfile.ZipFile("talk.zip", "w") as zipped:
        zipped.writestr("Toy/a.cha", CHAT.replace("\n", "\r\n"))
        zipped.writestr("__MACOSX/Toy/._a.cha", b"\0")
    for path in ("talk", "talk.zip"):
        assert texts(path, speakers=["chi", "Mother"]) == [
            "More peanut butter please!\nBecause you are hungry?\nThat one."
        ]
    with pytest.raises(InputError, match="speakers"):
        texts("talk", speakers=["FAT"])


def test_subtitles_lose_their_times_and_styling():
    write(
        "a.srt", "1\n00:00:01,000 --> 00:00:02,000\n<i>Come in,</i>\nplease.\n\n2\n00:00:03,000 --> 00:00:04,000\nNo.\n"
    )
    assert texts("a.srt") == ["Come in, please.\nNo."]


def test_tokenised_opus_becomes_ordinary_english():
    words = "".join(f"<w>{word}</w>" for word in ["It'", "s", "late", ",", "isn'", "t", "it", "?"])
    assert texts(write("a.xml", f"<document><s>{words}</s></document>")) == ["It's late, isn't it?"]


def test_the_hash_follows_content_and_speakers_but_not_the_folders_place():
    for folder in ("one", "two"):
        write(f"{folder}/a.cha", CHAT)
    assert content_hash(Corpus(path="one")) == content_hash(Corpus(path="two"))
    assert content_hash(Corpus(path="one")) != content_hash(Corpus(path="one", speakers=["MOT"]))
    write("two/a.cha", CHAT.replace("hungry", "tired"))
    assert content_hash(Corpus(path="one")) != content_hash(Corpus(path="two"))


def test_without_childes_it_says_what_to_download_and_where_to_put_it():
    message = harness("run", "--submission", "gpt2-childes", status=1).stderr
    assert all(part in message for part in ("talkbank.org", "Brown.zip", "HARNESS_DATA"))


def test_the_real_brown_corpus_keeps_no_markup(real_data):
    documents = texts(real_data / "childes/Brown.zip", speakers=["MOT", "FAT", "CHI"])
    assert len(documents) == 214
    assert not re.findall(r"[^A-Za-z \n.,?!']|\bxxx\b", "\n".join(documents))


def test_the_real_subtitles(real_data):
    films = texts(real_data / "opensubtitles/OpenSubtitles_v1_en_slice.tar", member="*/Action/*")
    assert len(films) > 20 and not any(re.search(r"[a-z]' s ", film) for film in films)
    assert [len(text.splitlines()) for text in texts(real_data / "opensubtitles/srt")] == [76, 76, 76, 26]

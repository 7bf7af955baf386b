"""Training text from plain text, JSON Lines, `.srt` subtitles, OPUS XML and CHAT, in a file, folder or archive."""

import fnmatch
import hashlib
import html
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import srt
from defusedxml import ElementTree

from harness.data import archives
from harness.data.fetch import locate
from harness.data.tables import json_lines
from harness.data.transcripts import transcript_text
from harness.errors import InputError, first_line
from harness.files import decode
from harness.hashing import digest, file_sha256
from harness.specs.sources import Corpus

_FORMATS = {".txt": "text", ".md": "text", ".jsonl": "jsonl", ".srt": "srt", ".xml": "opus", ".cha": "chat"}
_NOT_TEXT = (".pdf", ".doc", ".docx", ".rtf", ".html", ".xlsx", ".parquet", ".csv", ".tsv", ".json")
_STYLING = re.compile(r"</?\s*(?:[ibu]|font\b[^>]*)\s*>|\{\s*(?:\\|\w\s*:)[^}]*\}", re.IGNORECASE)


@dataclass(frozen=True)
class Document:
    group: str
    """Documents of one group, such as two subtitle files of one film, stay on one side of the held-out split."""
    text: str


def content_hash(corpus: Corpus) -> str:
    """Changes whenever the documents would. A pinned download need not be here for it."""
    path = None if corpus.url else locate(corpus)
    if path and path.is_dir():
        content = digest([(name, hashlib.sha256(data).hexdigest()) for name, _, data in _files(corpus, path)])
    else:
        content = digest(file_sha256(path) if path else corpus.sha256, archives.suffix(corpus.filename))
    return digest(content, corpus.format, corpus.member, sorted(corpus.speakers), *filter(None, [corpus.without]))


def _files(corpus: Corpus, path: Path) -> Iterable[tuple[str, str, bytes]]:
    """The name, the place for messages, and the bytes of each file of the corpus."""

    def wanted(name: str) -> bool:
        if archives.is_hidden(name) or fnmatch.fnmatchcase(name, corpus.without or ""):
            return False
        if corpus.member:
            return fnmatch.fnmatchcase(name, corpus.member)
        format_ = _FORMATS.get(archives.suffix(name))
        is_notice = PurePosixPath(name).stem.upper() in ("README", "LICENSE", "LICENCE", "INFO")
        return format_ is not None and corpus.format in (None, format_) and not is_notice

    if path.is_dir() or archives.is_archive(corpus.filename):
        return ((name, f"{path}/{name}", data) for name, data in archives.members(path, wanted))
    return [(corpus.filename, str(path), archives.read_file(path))]


def read_documents(corpus: Corpus, path: Path) -> Iterator[Document]:
    readers = _READERS | {"chat": lambda data, name, place: _transcript(data, name, place, corpus.speakers)}
    empty = True
    for name, place, data in _files(corpus, path):
        if not corpus.format and archives.suffix(name) in _NOT_TEXT:
            raise InputError(f"{place}: this is not running text; save its text alone as .txt, or set `format`")
        reader = readers[corpus.format or _FORMATS.get(archives.suffix(name), "text")]
        for document in reader(archives.decompress(data, name), name, place):
            if document.text:
                empty = False
                yield document
    if empty:
        raise InputError(
            f"{path}: there is no text in it; in a folder or archive, {', '.join(_FORMATS)} files are read, "
            f'and `member` picks others, as in "*.en"{"; check `speakers` too" if corpus.speakers else ""}'
        )


def _text(data: bytes, name: str, place: str) -> Iterator[Document]:
    yield Document(name, re.sub(r"\r\n?", "\n", decode(data, place)).strip())


def _json_lines(data: bytes, name: str, place: str) -> Iterator[Document]:
    for number, (row, cells) in enumerate(json_lines(decode(data, place), place)):
        if not isinstance(cells.get("text"), str):
            raise InputError(f'{row}: each line needs its document under the key "text"')
        yield Document(f"{name}:{number}", cells["text"].strip())


def _spoken(lines: Iterator[str]) -> str:
    return "\n".join(filter(None, (" ".join(_STYLING.sub("", line).split()) for line in lines)))


def _subtitles(data: bytes, name: str, place: str) -> Iterator[Document]:
    try:
        cues = srt.parse(re.sub(r"\r\n?", "\n", decode(data, place)))
        yield Document(name, _spoken(html.unescape(cue.content) for cue in cues))
    except (srt.SRTParseError, srt.TimestampParseError) as error:
        raise InputError(f"{place}: this is not a SubRip file ({first_line(error)[:200]})") from None


def _opus(data: bytes, name: str, place: str) -> Iterator[Document]:
    try:
        root = ElementTree.fromstring(data)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{place}: this is not OPUS XML ({first_line(error)})") from None
    sentences = (
        _detokenise(" ".join(word.text or "" for word in words))
        if (words := s.findall(".//w"))
        else "".join(s.itertext())
        for s in root.iter("s")
    )
    # The first release names files FILM_SUBTITLE_..., and later ones YEAR/FILM/SUBTITLE.
    film = re.search(r"(?:^|/)(\d+)_\d+_[^/]*$", name) or re.search(r"(?:^|/)\d+/(\d+)/\d+\.xml", name)
    yield Document(film[1] if film else name, _spoken(sentences))


def _detokenise(text: str) -> str:
    text = re.sub(r"(?i)(?<=\w) ?' ?(?=(?:s|t|m|d|re|ve|ll|il|clock)\b)", "'", _STYLING.sub("", text))
    text = re.sub(r"(?<=\w)- (?=\w)", "-", text)
    text = re.sub(r'" (.*?) "', r'"\1"', text)
    return re.sub(r" (?=[.,!?;:%)\]])|(?<=[(\[$]) ", "", text)


def _transcript(data: bytes, name: str, place: str, speakers: Collection[str]) -> Iterator[Document]:
    yield Document(name, transcript_text(decode(data, place), place, speakers))


_READERS: dict[str, Callable[[bytes, str, str], Iterator[Document]]] = {
    "text": _text,
    "jsonl": _json_lines,
    "srt": _subtitles,
    "opus": _opus,
}

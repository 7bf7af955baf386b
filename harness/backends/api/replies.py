"""An API's replies, cached one by one so that none is paid for twice, and what the rest would cost."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from harness.backends.requests import Embed, Generate, Reply, Request, TokenCounter, Workload
from harness.cache_layout import Area, mark_used
from harness.checked_files import read_checked, write_checked
from harness.hashing import digest

if TYPE_CHECKING:
    from harness.backends.api.endpoint import Endpoint

MAX_REQUEST_TOKENS = 300_000


class CachedReply(BaseModel):
    content: str
    """A chat reply, or an embedding as base64 of float32."""
    input_tokens: float
    output_tokens: float = 0
    cut_off: bool = False
    logprobs: list[tuple[str, float]] = []
    """The first tokens with their log-probabilities, which only test requests ask for."""


class Replies:
    """The distinct inputs of one request, and which of them are already answered."""

    def __init__(self, endpoint: "Endpoint", request: Request[Reply]) -> None:
        assert isinstance(request, Embed | Generate)
        self.endpoint = endpoint
        self.is_chat = isinstance(request, Generate)
        self.inputs = request.prompts if isinstance(request, Generate) else request.texts
        self._settings = [endpoint.chat_settings, request.seed] if isinstance(request, Generate) else None

    def _file(self, text: str, version: str) -> Path:
        key = digest(self.endpoint.url, self.endpoint.name, self._settings, text, *filter(None, [version]))
        return Area.REPLIES.path / key[:2] / f"{key}.json"

    def get(self, text: str) -> CachedReply | None:
        reply = _read(self._file(text, self.endpoint.version))
        return self.unversioned(text) if not reply and self.endpoint.owns_unversioned else reply

    def unversioned(self, text: str) -> CachedReply | None:
        return _read(self._file(text, ""))

    def put(self, text: str, reply: CachedReply) -> None:
        write_checked(self._file(text, self.endpoint.version), reply)

    def remove(self, text: str) -> None:
        self._file(text, self.endpoint.version).unlink(missing_ok=True)

    def missing_batches(self) -> list[list[str]]:
        """What is left to send, one list an HTTP request. A token is at least a byte, so no limit can be passed."""
        batches: list[list[str]] = []
        size, limit = 0, 1 if self.is_chat else self.endpoint.spec.batch_size
        for text in dict.fromkeys(self.inputs):
            if self.get(text) is None:
                size += len(text.encode())
                if not batches or len(batches[-1]) == limit or size > MAX_REQUEST_TOKENS:
                    batches.append([])
                    size = len(text.encode())
                batches[-1].append(text)
        return batches


def _read(file: Path) -> CachedReply | None:
    mark_used(file)
    return read_checked(file, CachedReply, unchecked=(b'{"content"',))


def guess_tokens(text: str) -> int:
    """The API has no tokenizer to ask. English has about four bytes a token, so three errs on the safe side."""
    return math.ceil(len(text.encode()) / 3)


@dataclass(frozen=True)
class ApiTokenCounter(TokenCounter):
    endpoint: "Endpoint"

    @property
    def window(self) -> int:
        return self.endpoint.spec.context_tokens

    def fits(self, request: Request[Reply]) -> bool:
        replies = Replies(self.endpoint, request)
        return all(guess_tokens(text) + self._reply_tokens(replies) <= self.window for text in replies.inputs)

    def estimate(self, request: Request[Reply]) -> Workload:
        replies = Replies(self.endpoint, request)
        batches = replies.missing_batches()
        read = sum(guess_tokens(text) for batch in batches for text in batch)
        written = len(batches) * self._reply_tokens(replies)
        return Workload(read + written, len(batches), self.endpoint.cost(read, written))

    def _reply_tokens(self, replies: Replies) -> int:
        return self.endpoint.spec.max_completion_tokens if replies.is_chat else 0

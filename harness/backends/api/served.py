"""Which model a server holds under a name. Unlike OpenAI, any other server may be given new weights at any time.

A few short test requests are sent on every run, and their replies are compared with those of each model that was seen
under that name. Hosted models don't repeat themselves exactly, so a difference counts only if it stands out from the
differences between repeats.
"""

import base64
import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path

import numpy as np
from filelock import FileLock
from pydantic import BaseModel

from harness.backends.api.endpoint import Endpoint
from harness.backends.api.replies import CachedReply, Replies
from harness.backends.requests import Reply, Request
from harness.backends.spending import CapReached, Spending
from harness.cache_layout import Area, mark_used
from harness.checked_files import read_checked, write_checked
from harness.errors import HarnessError, IncompleteError
from harness.hashing import digest

_OPEN_QUESTION = "Invent a name for a small island, and go on to describe it."
_OPENING_CHARACTERS = 80
_TIE_LOGPROB = math.log(0.6)
"""A token that is likelier than this did not win by rounding."""
_VECTOR_NOISE = 0.02
_LOGPROB_NOISE = 0.03
_HOSTED_NOISE_FACTOR = 5
_STANDS_OUT = 3
_SHARE_OF_CAP = 0.25
"""Unless the model seems to have changed, test requests stop at this, so that a run under a small cap gets on."""

Repeats = dict[str, list[CachedReply]]
"""For each test request, the replies that it got."""


class _Model(BaseModel):
    version: str
    listing: str | None = None
    """A hash of what /v1/models says of its weights."""
    replies: Repeats
    owns_unversioned: bool = False


class _History(BaseModel):
    texts: list[str] = []
    """The test requests. Most come from the first task, since fine-tuning shows there first."""
    models: list[_Model] = []
    """The one that was seen last is last."""


def last_seen(endpoint: Endpoint, request: Request[Reply]) -> Endpoint:
    """With the version that the server had on the last run. Nothing is sent."""
    models = _read(_file(Replies(endpoint, request))).models
    return _versioned(endpoint, models[-1]) if models else endpoint


def identify(
    endpoint: Endpoint, request: Request[Reply], spending: Spending, remark: Callable[[str], None]
) -> Endpoint:
    """With the version that the server has now."""
    if endpoint.is_openai:
        return endpoint
    replies = Replies(endpoint, request)
    file, inputs = _file(replies), replies.inputs
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.with_suffix(".lock")):
        history = _read(file)
        history.texts = history.texts or list(dict.fromkeys([*inputs[:2], *inputs[-1:], _OPEN_QUESTION]))
        server = _Server(replies, history.texts, spending)
        try:
            model = next((each for each in reversed(history.models) if server.holds(each)), None)
            model = model or server.describe(is_first=not history.models)
        except CapReached:
            if history.models and server.seems_other_than(history.models[-1]):
                raise
            remark(f"--max-cost leaves nothing for checking that {endpoint.name} is still the same model")
            return last_seen(endpoint, request)
        if history.models and model is not history.models[-1]:
            remark(f"{endpoint.url} has another model under the name {endpoint.name} than on the last run")
        history.models = [*(each for each in history.models if each is not model), model]
        write_checked(file, history)
    return _versioned(endpoint, model)


@contextlib.contextmanager
def same_model(replies: Replies, spending: Spending) -> Iterator[None]:
    """The replies that arrive within this block are dropped if the server has another model at its end."""
    endpoint, history = replies.endpoint, _read(_file(replies))
    model = next((each for each in history.models if each.version == endpoint.version), None)
    wanted = [text for batch in replies.missing_batches() for text in batch] if model else []

    def check() -> None:
        with contextlib.suppress(IncompleteError):  # A server that is gone, or the cap, is no sign of a change.
            if model and wanted and not _Server(replies, history.texts, spending).holds(model):
                for text in wanted:
                    replies.remove(text)
                raise HarnessError(f"{endpoint.url} changed the model {endpoint.name} during this run; run again")

    try:
        yield
    except IncompleteError:
        check()
        raise
    check()


class _Server:
    """Sends test requests only as they are needed: one round, and two more if that leaves doubt."""

    def __init__(self, replies: Replies, texts: Sequence[str], spending: Spending) -> None:
        from harness.backends.api.client import Tester

        self.cached, self.tester = replies, Tester(replies, spending)
        self.is_hosted = bool(replies.endpoint.spec.prices) or not replies.endpoint.is_loopback
        self.listing = self.tester.listing()
        self.texts, self.rounds = texts, 0
        self.replies: Repeats = {}
        self.spending = spending
        self.budget = math.inf if spending.cap is None else spending.spent + spending.cap * _SHARE_OF_CAP

    def _ask(self, rounds: int, budget: float) -> None:
        while self.rounds < rounds:
            self.rounds += 1
            for text, reply in self.tester.ask(list(self.replies) or self.texts):
                self.replies.setdefault(text, []).append(_opening(reply) if self.cached.is_chat else reply)
                if self.spending.spent > budget and len(self.replies) > 1:
                    return

    def holds(self, model: _Model) -> bool:
        self._ask(1, self.budget)
        if self.seems_other_than(model):
            self._ask(3, math.inf)
        return not self.seems_other_than(model)

    def seems_other_than(self, model: _Model) -> bool:
        if self.listing and model.listing and self.listing != model.listing:
            return True
        changed = noisy = 0
        for text in self.replies.keys() & model.replies.keys():
            groups = model.replies[text], self.replies[text]
            noise = max((self._distance(*pair) for group in groups for pair in combinations(group, 2)), default=0)
            nearest = min(self._distance(*pair) for pair in product(*groups))
            changed += nearest > max(1, _STANDS_OUT * noise)
            noisy += noise == math.inf
        # A hosted model's greedy reply can tip over at a near tie, and its replies would cost money to get again.
        return changed > max(noisy, int(self.is_hosted))

    def describe(self, is_first: bool) -> _Model:
        self._ask(2, self.budget)
        readings = [[text, replies[0].content, replies[0].logprobs] for text, replies in self.replies.items()]
        model = _Model(version=digest(self.listing, readings), listing=self.listing, replies=self.replies)
        if is_first:
            stored = {text: [reply] for text in self.replies if (reply := self.cached.unversioned(text))}
            are_samples = self.cached.is_chat and self.cached.endpoint.spec.temperature != 0
            model.owns_unversioned = are_samples or self.holds(_Model(version="", replies=stored))
        return model

    def _distance(self, one: CachedReply, other: CachedReply) -> float:
        """Rounding explains a distance of up to 1."""
        if self.cached.is_chat:
            distance = _chat_distance(one, other) / _LOGPROB_NOISE
        else:
            distance = _vector_distance(one, other) / _VECTOR_NOISE
        return distance / _HOSTED_NOISE_FACTOR if self.is_hosted else distance


def _opening(reply: CachedReply) -> CachedReply:
    """Some servers ignore the limit of tokens, and the longer a reply is, the likelier rounding is to tip it."""
    is_cut = reply.cut_off or len(reply.content) > _OPENING_CHARACTERS
    return reply.model_copy(update={"content": reply.content[:_OPENING_CHARACTERS], "cut_off": is_cut})


def _chat_distance(one: CachedReply, other: CachedReply) -> float:
    """The mean difference between log-probabilities, up to where the replies part. Without those, the texts decide."""
    gaps = []
    for (token, logprob), (other_token, other_logprob) in zip(one.logprobs, other.logprobs, strict=False):
        gaps.append(abs(logprob - other_logprob))
        if token != other_token:
            return math.inf if min(logprob, other_logprob) > _TIE_LOGPROB else float(np.mean(gaps))
    shorter, longer = sorted((one, other), key=lambda reply: len(reply.content))
    if longer.content[: len(shorter.content) if shorter.cut_off else None] != shorter.content:
        return math.inf
    return float(np.mean(gaps)) if gaps else 0


def _vector_distance(one: CachedReply, other: CachedReply) -> float:
    first, second = (np.frombuffer(base64.b64decode(reply.content), "<f4") for reply in (one, other))
    return float(np.linalg.norm(first - second) / np.linalg.norm(first)) if len(first) == len(second) else math.inf


def _versioned(endpoint: Endpoint, model: _Model) -> Endpoint:
    return replace(endpoint, version=model.version, owns_unversioned=model.owns_unversioned)


def _file(replies: Replies) -> Path:
    endpoint = replies.endpoint
    return Area.REPLIES.path / "servers" / f"{digest(endpoint.url, endpoint.name, replies.is_chat)}.json"


def _read(file: Path) -> _History:
    mark_used(file)
    return read_checked(file, _History) or _History()

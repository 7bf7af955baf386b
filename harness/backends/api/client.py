"""The OpenAI back end: embeddings and chat, from OpenAI or any server that speaks its API."""

import base64
import os
import re
import threading
from collections.abc import Iterator, Sequence
from multiprocessing.pool import ThreadPool
from typing import Any

import numpy as np
import openai

from harness.backends.api.endpoint import Endpoint
from harness.backends.api.replies import CachedReply, Replies, guess_tokens
from harness.backends.requests import CutOff, Reply, Request, Watch
from harness.backends.spending import Spending
from harness.errors import HarnessError, IncompleteError, InputError
from harness.hashing import digest

RETRIES = 4
TIMEOUT_SECONDS = 120
SECONDS_AFTER_INTERRUPT = 3
MAX_FAILURES_IN_A_ROW = 8
_CHAT_OVERHEAD_TOKENS = 64
_TEST_TOKENS = 16
_LISTING_SECONDS = 10


class _Unanswered(Exception):
    """One request failed in a way that may pass."""


class _BadSettings(HarnessError):
    """The server does not take a request with these settings."""


class _NoConnection(_Unanswered):
    pass


class ApiBackend:
    def __init__(self, spending: Spending) -> None:
        self.spending = spending
        self.cost: float | None = None
        """What the last request's replies cost, whenever they were paid for."""
        self._refusals: dict[str, HarnessError] = {}

    def answer(self, endpoint: Endpoint, request: Request[Reply], watch: Watch) -> Reply:
        replies = Replies(endpoint, request)
        if batches := replies.missing_batches():
            self._send_all(replies, batches, watch)
        stored = {text: reply for text in dict.fromkeys(replies.inputs) if (reply := replies.get(text))}
        self.cost = endpoint.cost(
            sum(reply.input_tokens for reply in stored.values()), sum(reply.output_tokens for reply in stored.values())
        )
        contents: Any = [(CutOff if stored[text].cut_off else str)(stored[text].content) for text in replies.inputs]
        if not replies.is_chat:
            if len(set(map(len, contents))) > 1:
                raise HarnessError(f"{endpoint.name} gave embeddings of several sizes; is it still the same model?")
            contents = np.array([np.frombuffer(base64.b64decode(content), "<f4") for content in contents])
        typed: Reply = contents
        return typed

    def _send_all(self, replies: Replies, batches: list[list[str]], watch: Watch) -> None:
        endpoint = replies.endpoint
        if endpoint.key in self._refusals:
            raise self._refusals[endpoint.key]
        stop = threading.Event()
        failures: list[str] = []
        in_a_row = 0

        def send(batch: list[str]) -> None:
            nonlocal in_a_row
            if stop.is_set():
                return
            try:
                answers = _send(client, replies, batch, endpoint.chat_settings, self.spending)
                for text, answer in zip(batch, answers, strict=True):
                    replies.put(text, answer)
                in_a_row = 0
            except _Unanswered as failure:
                failures.append(str(failure))
                in_a_row += 1
                if in_a_row >= MAX_FAILURES_IN_A_ROW:
                    stop.set()
            except BaseException:
                stop.set()
                raise

        with _client(endpoint) as client, watch(len(batches), "requests") as advance:
            pool = ThreadPool(endpoint.spec.concurrency)  # Unlike an executor's, its threads can be left behind.
            patience = None
            try:
                for _ in pool.imap_unordered(send, batches):
                    advance(1)
            except KeyboardInterrupt:
                patience = SECONDS_AFTER_INTERRUPT
                raise
            except HarnessError as refusal:
                self._refusals[endpoint.key] = refusal
                raise
            finally:
                stop.set()
                pool.close()
                in_flight = threading.Thread(target=pool.join, daemon=True)
                in_flight.start()
                in_flight.join(patience)  # Their replies are paid for, so they are worth keeping.
        if failures:
            raise IncompleteError(
                f"{len(replies.missing_batches())} of {len(batches)} requests to {endpoint.name} have no reply "
                f"({failures[-1]}). The other replies are kept; run again to continue."
            )


class Tester:
    """Sends the requests that tell one model from another. Their replies are not cached, but count towards the cap."""

    def __init__(self, replies: Replies, spending: Spending) -> None:
        self.replies, self.endpoint, self.spending = replies, replies.endpoint, spending
        greedy = {
            "temperature": 0,
            "max_completion_tokens": min(_TEST_TOKENS, self.endpoint.spec.max_completion_tokens),
        }
        self._settings: list[Any] = [greedy | {"logprobs": True}, greedy] if replies.is_chat else []
        self._settings.append(self.endpoint.chat_settings)

    def listing(self) -> str | None:
        """A hash of the model's path, digest or size, if the server lists any. `created` is often just the time."""
        with _client(self.endpoint) as client:
            try:
                listed = client.with_options(max_retries=0, timeout=_LISTING_SECONDS).models.list().data
                (model,) = [each for each in listed if each.id == self.endpoint.name] or listed
                said = model.to_dict() | (getattr(model, "meta", None) or {})
                facts = {key: said[key] for key in ("root", "digest", "n_params", "size") if key in said}
            except (openai.APIError, AttributeError, TypeError, ValueError):
                return None
        return digest(facts) if facts else None

    def ask(self, texts: Sequence[str]) -> Iterator[tuple[str, CachedReply]]:
        """A text that gets no reply is left out, unless none gets one."""
        is_answered, reason = False, ""
        with _client(self.endpoint) as client:
            for text in texts:
                try:
                    yield text, self._ask(client, text)
                    is_answered = True
                except _Unanswered as failure:
                    reason = str(failure)
                    if isinstance(failure, _NoConnection) and not is_answered:
                        break
        if not is_answered:
            raise IncompleteError(
                f"the requests that check which model {self.endpoint.name} is have no reply ({reason}). "
                "Its cached replies are kept; run again when the server answers."
            )

    def _ask(self, client: openai.OpenAI, text: str) -> CachedReply:
        """With the most telling settings that the server takes. Some answer an unknown setting with a server error."""
        for settings in self._settings:
            try:
                (reply,) = _send(client, self.replies, [text], settings, self.spending)
                break
            except (_BadSettings, _Unanswered) as failure:
                if settings is self._settings[-1] or isinstance(failure, _NoConnection):
                    raise
        self._settings = self._settings[self._settings.index(settings) :]
        return reply


def _send(
    client: openai.OpenAI, replies: Replies, batch: list[str], settings: Any, spending: Spending
) -> list[CachedReply]:
    endpoint, is_chat = replies.endpoint, replies.is_chat
    read = sum(len(text.encode()) for text in batch) + is_chat * _CHAT_OVERHEAD_TOKENS
    most = endpoint.cost(read, is_chat * endpoint.spec.max_completion_tokens) or 0
    with spending.reserve(most) as pay:
        try:
            answers = _chat(client, endpoint, batch[0], settings) if is_chat else _embed(client, endpoint, batch)
        except openai.APIConnectionError:
            raise _NoConnection(f"no connection to {endpoint.url}") from None
        except openai.APIStatusError as error:
            raise _explain(error, endpoint) from None
        except (openai.APIError, AttributeError, LookupError, TypeError, ValueError):
            pay(most)
            raise _Unanswered("a reply was empty, or did not match its request") from None
        for answer in answers:
            pay(endpoint.cost(answer.input_tokens, answer.output_tokens) or 0)
    return answers


def _client(endpoint: Endpoint) -> openai.OpenAI:
    key = os.environ.get("OPENAI_API_KEY", "").strip() if endpoint.gets_key else ""
    if not key.isascii() or not key.isprintable():
        raise InputError("OPENAI_API_KEY holds characters that no key has; copy it again")

    def strip_secrets(request: Any) -> None:
        """The SDK adds headers of its own from the environment."""
        if not endpoint.gets_key:
            for name in set(request.headers) - {"host", "accept", "content-type", "content-length", "user-agent"}:
                del request.headers[name]

    def stop_without_quota(response: Any) -> None:
        """The SDK would retry this like any other 429."""
        if response.status_code == 429 and b"insufficient_quota" in response.read():
            response.headers["x-should-retry"] = "false"

    return openai.OpenAI(
        api_key=key or "none",
        base_url=endpoint.url,
        max_retries=RETRIES,
        timeout=TIMEOUT_SECONDS,
        http_client=openai.DefaultHttpxClient(
            follow_redirects=False,
            trust_env=not endpoint.is_loopback,
            event_hooks={"request": [strip_secrets], "response": [stop_without_quota]},
        ),
    )


def _chat(client: Any, endpoint: Endpoint, prompt: str, settings: dict[str, object]) -> list[CachedReply]:
    messages = [{"role": "user", "content": prompt}]
    reply = client.chat.completions.create(model=endpoint.name, messages=messages, **settings)
    (choice,) = reply.choices
    content = _without_key(choice.message.content or "")
    tokens = (getattr(choice.logprobs, "content", None) or [])[:_TEST_TOKENS]
    return [
        CachedReply(
            content=content,
            logprobs=[(_without_key(each.token), each.logprob) for each in tokens if each.logprob is not None],
            input_tokens=getattr(reply.usage, "prompt_tokens", None) or guess_tokens(prompt),
            output_tokens=getattr(reply.usage, "completion_tokens", None) or guess_tokens(content),
            cut_off=choice.finish_reason == "length",
        )
    ]


def _embed(client: openai.OpenAI, endpoint: Endpoint, texts: list[str]) -> list[CachedReply]:
    reply = client.embeddings.create(model=endpoint.name, input=texts)
    rows = sorted(reply.data, key=lambda row: row.index or 0)  # Some servers leave out an index of 0.
    vectors = np.array([row.embedding for row in rows], "<f4")
    if [row.index or 0 for row in rows] != list(range(len(texts))) or not (
        np.isfinite(vectors).all() and vectors.any(axis=1).all()
    ):
        raise ValueError("not one embedding for each text")
    guesses = [guess_tokens(text) for text in texts]
    scale = (getattr(reply.usage, "prompt_tokens", None) or sum(guesses)) / sum(guesses)
    return [
        CachedReply(content=base64.b64encode(vector.tobytes()).decode(), input_tokens=guess * scale)
        for vector, guess in zip(vectors, guesses, strict=True)
    ]


def _without_key(text: str) -> str:
    """Keys that are too short to be secret, such as "none", would match ordinary words."""
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    return text.replace(key, "[key]") if len(key) >= 8 else text


def _explain(error: openai.APIStatusError, endpoint: Endpoint) -> Exception:
    status = error.status_code
    said = error.body.get("message") if isinstance(error.body, dict) else error.body
    said = re.sub(r"\bsk-\S+", "[key]", " ".join(_without_key(str(said)).split()))[:300]
    if "insufficient_quota" in (error.type, error.code):
        return HarnessError("the account's quota is used up; add credit and run again. The replies so far are kept.")
    if status == 401:
        fix = "check OPENAI_API_KEY" if endpoint.gets_key else "to send it OPENAI_API_KEY, name it with --allow-host"
        return HarnessError(f"{endpoint.url} refused the key; {fix}")
    if status in (403, 404, 410) or error.code == "model_not_found":
        return HarnessError(
            f"{endpoint.url} does not offer {endpoint.name} for this use; it may be retired, or closed to this "
            f"account. Check `model.name`, and `base_url`, which usually ends in /v1. It said: {said}"
        )
    if error.code == "context_length_exceeded" or re.search(r"context (length|size)|too large to process", said):
        return HarnessError(f"a text is too long for {endpoint.name}; lower `model.context_tokens`. It said: {said}")
    if status in (408, 409, 429) or status >= 500:
        return _Unanswered(f"HTTP {status}: {said}")
    if status < 400:
        return HarnessError(f"{endpoint.url} redirects elsewhere; set `base_url` to the final address")
    setting = error.param or next((name for name in endpoint.chat_settings if name in said), None)
    fix = f"change or remove `model.{setting}`" if setting else "check the settings under `model`"
    return _BadSettings(f"{endpoint.name} refused the request; {fix}. It said: {said}")

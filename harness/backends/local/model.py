"""Weights that transformers loads on this machine, pinned to a commit or a hash."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.backends.base import Model, Session
from harness.backends.local.adapters.files import Adapter
from harness.backends.local.hub import cached_snapshot, fetch_weights, has_weights
from harness.backends.local.spec import Dtype
from harness.backends.requests import Reply, Request
from harness.errors import InputError
from harness.hashing import digest

if TYPE_CHECKING:
    from harness.backends.local.tokenizer import Tokenizer


@dataclass(frozen=True)
class LocalModel(Model):
    name: str
    identity: str
    """The hub commit, or the hash of the folder's files."""
    dtype: Dtype = "float32"
    folder: Path | None = None
    tokenizer_of: "LocalModel | None" = None
    """Set for a checkpoint that uses the tokenizer of the model that it was trained from."""
    is_trained_here: bool = False
    """It then has that model's shape too, which is known before it exists."""
    adapter: Adapter | None = None
    labels: tuple[str, ...] | None = None
    """The outputs of its classification head, if that is not its base's."""
    trusted: bool = False
    """Whether its own code and pickled objects may load."""
    max_length: int | None = None
    """A window that is narrower than its own."""

    @property
    def key(self) -> str:
        adapter = [self.adapter.identity] if self.adapter else []
        return digest(self.identity, self.dtype, self.tokenizer_of and self.tokenizer_of.identity, *adapter)

    def answer(self, request: Request[Reply], session: Session) -> Reply:
        from harness.backends.local.backend import backend_of

        backend = backend_of(session, self)
        reply = backend.answer(self, request, session.watch, session.journal)
        session.usage.parameters = backend.parameters
        session.usage.masking = self.counter().masking(request)
        return reply

    def counter(self) -> "Tokenizer":
        from harness.backends.local.tokenizer import load_tokenizer

        return load_tokenizer(self)

    def check(self, request: Request[Any]) -> None:
        tokenizer = self.counter()
        if request.HEAD == "language" and tokenizer.profile.family == "encoder" and not tokenizer.masking(request):
            raise InputError(
                f"{self.name} is an encoder, which can't write text or take an lm-eval task; on other tasks, use "
                "likelihood, similarity or classifier"
            )

    def downloads(self) -> list[str]:
        return [] if has_weights(self.base) else [f"the weights of {self.base.name}"]

    def fetch(self) -> None:
        fetch_weights(self.base)

    def folders(self) -> dict[Path, str]:
        found = self.tokenizer_of.folders() if self.tokenizer_of else {}
        if folder := self.folder or cached_snapshot(self):
            found[folder] = self.identity
        return found | {self.adapter.folder: self.adapter.identity} if self.adapter else found

    @property
    def libraries(self) -> tuple[str, ...]:
        return (self.adapter.library,) if self.adapter else ()

    def provenance(self) -> dict[str, str | None]:
        return {
            "weights" if self.folder else "commit": self.identity,
            "adapter": self.adapter.identity if self.adapter else None,
        }

    @property
    def base(self) -> "LocalModel":
        """The model that a submission names, without training or adapter."""
        return self.tokenizer_of or replace(self, adapter=None, labels=None, max_length=None)

    @property
    def described_by(self) -> "LocalModel":
        """The model whose configuration is this one's."""
        return self.base if self.is_trained_here else replace(self, adapter=None, labels=None, max_length=None)

    def checkpoint(self, folder: Path, identity: str, labels: tuple[str, ...]) -> "LocalModel":
        """A checkpoint that a recipe trains from this model."""
        own = LocalModel(str(folder), identity, self.dtype, folder, self.base, labels=labels, trusted=self.trusted)
        return replace(own, is_trained_here=True)

    def adapted(self, adapter: Adapter) -> "LocalModel":
        return replace(self, adapter=adapter, labels=adapter.labels or self.labels)

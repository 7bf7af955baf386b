from dataclasses import dataclass
from typing import Literal

from harness.backends.base import Model, ModelSpec
from harness.backends.requests import Embed


@dataclass(frozen=True)
class Counter(Model):
    name: str
    width: int

    @property
    def key(self):
        return f"word-counts-{self.width}"

    def answer(self, request, session):
        from sklearn.feature_extraction.text import HashingVectorizer

        return HashingVectorizer(n_features=self.width).transform(request.texts).toarray()


class WordCounts(ModelSpec):
    """A text's vector is the counts of its words."""

    REQUESTS = (Embed,)

    backend: Literal["word-counts"]
    width: int = 4096

    def resolve(self, grants, seed):
        return Counter(self.name, self.width)

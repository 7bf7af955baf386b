"""Where an API model is, and whether text and the key may go there. Only the person running can name a new host."""

import ipaddress
import os
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from harness.errors import InputError
from harness.hashing import digest
from harness.specs.models import Api

OPENAI_URL = "https://api.openai.com/v1"


@dataclass(frozen=True)
class Endpoint:
    spec: Api
    url: str
    gets_key: bool
    version: str = ""
    """Tells apart the models that a server has held under this name. OpenAI's own names need none."""
    owns_unversioned: bool = False
    """Whether the replies that were cached without a version are taken to be this model's."""

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def is_loopback(self) -> bool:
        return _is_loopback(urlsplit(self.url).hostname or "")

    @property
    def is_openai(self) -> bool:
        return _origin(self.url) == _origin(OPENAI_URL)

    @property
    def chat_settings(self) -> dict[str, object]:
        """Only what the submission sets is sent, since some models refuse each of these."""
        names = {"max_completion_tokens", "temperature", "top_p", "reasoning_effort"}
        return self.spec.model_dump(include=names, exclude_none=True)

    @property
    def key(self) -> str:
        return digest(self.url, self.name, self.chat_settings, self.spec.context_tokens, *filter(None, [self.version]))

    def cost(self, input_tokens: float, output_tokens: float) -> float | None:
        prices = self.spec.prices
        return (input_tokens * prices.input + output_tokens * (prices.output or 0)) / 1e6 if prices else None


def resolve_endpoint(spec: Api, allowed_hosts: Sequence[str]) -> Endpoint:
    from_environment = os.environ.get("OPENAI_BASE_URL")
    url = (spec.base_url or from_environment or OPENAI_URL).rstrip("/")
    scheme, host, port = origin = _origin(url)
    named = origin in map(_origin, filter(None, [OPENAI_URL, from_environment, *allowed_hosts])) or (
        _is_loopback(host) and host in allowed_hosts
    )
    if not named and not _is_loopback(host):
        plain = (scheme, port) == ("https", 443)
        raise InputError(
            f"this would send the task's text, and OPENAI_API_KEY, to {host}; if you trust it, run with "
            f"--allow-host {host if plain else f'{scheme}://{host}:{port}'}"
        )
    return Endpoint(spec, url, named)


def _origin(address: str) -> tuple[str, str, int]:
    """A bare host means HTTPS, unless it is this machine."""
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        host = url.hostname or ""
        scheme = url.scheme or ("http" if _is_loopback(host) else "https")
        return scheme, host, url.port or (443 if scheme == "https" else 80)
    except ValueError:
        raise InputError(f"{address} is not a host or a URL; write it as host:port") from None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"

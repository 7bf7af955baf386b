"""What the person running chooses. None of it comes from a submission."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from harness.backends.spending import Spending
from harness.types import Grants, Progress, no_progress


@dataclass(frozen=True)
class Container:
    image: str | None = None
    """None for the one that harness builds."""
    memory: str | None = None


@dataclass(frozen=True)
class Options:
    out: Path = Path("runs")
    limit: int | None = None
    device: str = "auto"
    """One device, or several with commas between them."""
    grants: Grants = field(default_factory=Grants)
    spending: Spending = field(default_factory=lambda: Spending(None))
    progress: Progress = no_progress
    remark: Callable[[str], None] = lambda text: None
    container: Container | None = None
    ray: str | None = None

"""Made-up results of a known strength, for benchmarks and tests that need many and no model."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from harness.hashing import digest
from harness.kinds.base import Kind
from harness.results import format as stored
from harness.results.store import Record, write_record
from harness.scoring.summary import summarise


def write_result(
    folder: Path,
    name: str,
    task: str,
    skill: float,
    items: int = 200,
    board: str | None = "toy",
    scored: bool = True,
    seeds: tuple[int, ...] = (0,),
    noise: str = "",
    **changes: object,
) -> Path:
    """A true item's score is higher by `skill` standard deviations. Results with the same `noise` err alike."""
    labels = [number % 2 == 0 for number in range(items)]

    def rows(strength: float, seed: int, source: str, baseline: str | None = None) -> list[stored.Prediction]:
        draws = np.random.default_rng(int(digest(source, task, seed), 16)).normal(size=items)
        scores = (draws + strength * (np.array(labels) - 0.5)).tolist()
        return [
            stored.Prediction(
                id=f"item-{n}",
                group=f"group-{n // 2}",
                seed=seed,
                label=label,
                prediction=score >= 0,
                score=score if scored or baseline else None,
                slices=None if baseline else {"half": "first" if n < items // 2 else "second"},
                baseline=baseline,
            )
            for n, (label, score) in enumerate(zip(labels, scores, strict=True))
        ]

    predictions = [row for seed in seeds for row in rows(skill, seed, noise or name)]
    changes = {"model": stored.ModelInfo(name=name, parameters=round(10 ** (7 + skill)))} | changes
    return write_predictions(folder, name, task, predictions, rows(0.2, 0, "shallow", "shallow"), board, **changes)


def write_predictions(
    folder: Path,
    name: str,
    task: str,
    predictions: Sequence[stored.Prediction],
    baselines: Sequence[stored.Prediction] = (),
    board: str | None = "toy",
    kind: Kind = "verification",
    primary: str = "auc",
    **changes: object,
) -> Path:
    items, groups = (len(set(names)) for names in zip(*((row.id, row.group) for row in predictions), strict=True))
    spec = {"model": {"name": name}, "method": {"name": "answer" if predictions[0].score is None else "likelihood"}}
    result = stored.Result(
        status="complete",
        date=datetime(2026, 1, 1, tzinfo=UTC),
        submission=stored.SubmissionInfo(
            name=name, title=name, reference=name, regime="zero-shot", spec=spec, key=name
        ),
        task=stored.TaskInfo(name=task, title=task, reference=task, kind=kind, primary=primary, board=board),
        data=stored.DataInfo(
            parts={"test ids": str(items)},
            sizes={"test": items},
            groups=groups,
            filtered=0,
            not_sampled=0,
            overlap={},
        ),
        n=items,
        fingerprint=digest(task, items)[:16],
        seeds=sorted({row.seed for row in predictions}),
        chance=0.5,
    ).model_copy(update=changes)
    write_record(folder / name / task, summarise(Record(result, predictions, (), baselines)))
    return folder / name / task

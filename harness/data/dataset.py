"""A task's items, ready to run, with the fingerprint that says which results compare."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from harness.data.examples import Pools, read_pools
from harness.data.fetch import locate
from harness.data.lm_eval_tasks import LmEvalTask, is_at_hand
from harness.data.splits import cut_splits, shuffled_groups
from harness.data.tables import hub_cache
from harness.errors import InputError
from harness.faults import Faults
from harness.hashing import digest, file_sha256
from harness.specs.task import Task
from harness.types import Example, Progress, SplitName, no_progress


@dataclass(frozen=True)
class Dataset:
    task: Task
    splits: dict[SplitName, list[Example]]
    solved: Sequence[Example]
    """What shots and baselines may learn from: the train split, or else the whole dev split."""
    whole_dev: Sequence[Example]
    """The dev split without any limit, so that a trial run trains just as the full one does."""
    filtered: int
    not_sampled: int
    limit: int | None
    grader: LmEvalTask | None = None

    @cached_property
    def parts(self) -> dict[str, str]:
        """The hashes that make up the fingerprint, so that a comparison can say what differs."""
        parts = {"kind": digest(self.task.kind)[:16]}
        for name in sorted(self.splits):
            examples = sorted(self.splits[name], key=lambda example: example.item.id)
            columns: dict[str, list[object]] = {
                "ids": [example.item.id for example in examples],
                "groups": [example.item.group for example in examples],
                "texts": [[example.item.texts, example.item.choices] for example in examples],
                "labels": [example.label for example in examples],
            }
            if self.task.kind == "explanation":
                columns["explanations"] = [example.explanations for example in examples]
            parts |= {f"{name} {part}": digest(values)[:16] for part, values in columns.items()}
        if self.task.kind == "explanation":
            fixed = self.task.model_dump(include={"probe", "judge"}, context={"folder": self.task.file.parent})
            for block, key, repository in self.task.fixed_models:
                if repository.folder:  # what a folder holds counts, and not where it is
                    fixed[block][key] = {f.name: file_sha256(f) for f in repository.folder.glob("[!.]*") if f.is_file()}
            parts["probe"] = digest(fixed)[:16]
        if self.grader:
            parts["grading"] = self.grader.grading[:16]
        return parts

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The names of the labels, where they have names."""
        if self.task.kind not in ("classification", "explanation"):
            return ()
        return self.task.labels or tuple(
            sorted({str(example.label) for example in chain(self.whole_dev, *self.splits.values())})
        )

    @property
    def fingerprint(self) -> str:
        return digest(self.parts)[:16]

    @cached_property
    def shared_with_test(self) -> dict[str, list[str]]:
        """The ids of the test items, and the names of the test groups, that are also in another split."""
        others = [example.item for name, split in self.splits.items() if name != "test" for example in split]
        test = [example.item for example in self.splits["test"]]
        contents = {(*item.texts.values(), *item.choices) for item in others}
        return {
            "items": [item.id for item in test if (*item.texts.values(), *item.choices) in contents],
            "groups": sorted({item.group for item in test} & {item.group for item in others}),
        }

    @property
    def overlap(self) -> dict[str, int]:
        return {name: len(shared) for name, shared in self.shared_with_test.items()}


def load_dataset(
    task: Task, limit: int | None = None, progress: Progress = no_progress, allow_code: bool = False
) -> Dataset:
    grader = LmEvalTask(task, allow_code) if task.kind == "lm-eval" else None
    faults = Faults()
    faults.attempt(check_local_files, task)
    pools = Pools({"test": grader.examples}, 0) if grader else read_pools(task, progress, faults)
    # A split that can't be cut from what is left of a faulty file is no further fault.
    splits = (Faults() if faults else faults).attempt(cut_splits, task, pools.examples) or {}
    for name, examples in splits.items():
        if task.kind not in ("choice", "lm-eval") and len({example.label for example in examples}) < 2:
            message = f"every {name} item has the label {examples[0].label}; a split needs at least two classes"
            faults.add(task.fault(["data", task.cuts[name][0]], message))
    faults.raise_any()
    not_sampled = sum(map(len, pools.examples.values())) - sum(map(len, splits.values()))
    solved = splits.get("train") or splits.get("dev", [])
    limited = {name: _first(split, limit) for name, split in splits.items() if limit and name != "train"}
    is_cut = any(len(split) < len(splits[name]) for name, split in limited.items())
    whole_dev = splits.get("dev", [])
    return Dataset(
        task, splits | limited, solved, whole_dev, pools.filtered, not_sampled, limit if is_cut else None, grader
    )


def check_local_files(task: Task) -> None:
    faults = Faults()
    for pool, sources in task.data.items():
        for index, source in enumerate(sources):
            try:
                if source.path:
                    locate(source)
            except InputError as error:
                faults.add(task.fault(["data", pool, index, "path"], str(error)))
    faults.raise_any()


def missing_downloads(task: Task) -> list[str]:
    """The pinned files of a task that are not on this machine."""
    if task.kind == "lm-eval":
        return [] if is_at_hand(task) else [f"the data of lm-eval's {task.task}"]
    names = [
        source.dataset.name if source.dataset else source.filename
        for source in task.sources
        if source.is_remote and not (hub_cache(source.dataset).exists() if source.dataset else locate(source))
    ]
    return list(dict.fromkeys(names))


def _first(examples: list[Example], limit: int) -> list[Example]:
    """A seeded sample, since the first rows of a file are often of one theme or label."""
    drawn = [example.item.id for group in shuffled_groups(examples, "limit") for example in group]
    ids = set(drawn[:limit])
    return [example for example in examples if example.item.id in ids]

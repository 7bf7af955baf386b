"""Checking and fetching what task and submission files name, without a model."""

from collections import Counter
from collections.abc import Iterator, Sequence

from harness.data.corpus import read_documents
from harness.data.dataset import check_local_files, load_dataset, missing_downloads
from harness.data.fetch import fetch, locate
from harness.errors import InputError
from harness.specs.base import FileSpec
from harness.specs.cothought import CoThought
from harness.specs.loading import load_tasks
from harness.specs.sources import Corpus
from harness.specs.submission import Submission
from harness.specs.task import Task
from harness.types import Progress, no_progress


def check(
    spec: Task | Submission | CoThought,
    download: bool = False,
    progress: Progress = no_progress,
    allow_code: bool = False,
) -> Iterator[str]:
    """Read all data that is on this machine, or with `download` all data, and say what was found."""
    if isinstance(spec, CoThought):
        yield from _check_corpora(spec, ["parts"], spec.corpora, download, progress)
        return
    tasks = [spec] if isinstance(spec, Task) else load_tasks(spec)
    for task in tasks:
        check_local_files(task)
    for task in tasks:
        if not download and (missing := missing_downloads(task)):
            yield f"task {task.name}: its items were not checked; `harness fetch` gets {', '.join(missing)}"
            continue
        if task.include_path and not allow_code:
            yield f"task {task.name}: its items were not checked; lm-eval's task files are read only with --allow-code"
            continue
        dataset = load_dataset(task, None, progress, allow_code)
        sizes = ", ".join(f"{len(split):,} {name}" for name, split in dataset.splits.items())
        groups = len({example.item.group for example in dataset.splits["test"]})
        yield f"task {task.name}: {sizes} items; {groups:,} test groups; fingerprint {dataset.fingerprint}"
        if task.kind not in ("choice", "lm-eval"):
            counts = Counter(str(example.label) for example in dataset.splits["test"])
            yield f"task {task.name}: test labels " + ", ".join(f"{k} {n:,}" for k, n in sorted(counts.items()))
        if task.filter or dataset.filtered:
            keys = "`filter`, `where` or `hide_answers`" if task.hide_answers else "`filter` or `where`"
            yield f"task {task.name}: {keys} left out {dataset.filtered:,} of the rows"
        if dataset.overlap["items"]:
            yield f"task {task.name}: {dataset.overlap['items']:,} test items are also in another split"
    for number, grid in enumerate(spec.training if isinstance(spec, Submission) else ()):
        yield from _check_corpora(spec, ["training", number, "corpus"], grid.corpora, download, progress)


def _check_corpora(
    spec: FileSpec, keys: list[str | int], corpora: Sequence[Corpus], download: bool, progress: Progress
) -> Iterator[str]:
    for corpus in corpora:
        try:
            if path := fetch(corpus, progress) if download else locate(corpus):
                sizes = [len(document.text) for document in read_documents(corpus, path)]
                yield f"corpus {corpus.filename}: {sum(sizes):,} characters in {len(sizes):,} document(s)"
            else:
                yield f"corpus {corpus.filename}: not checked, since it is not here; see `harness fetch`"
        except InputError as error:
            raise spec.fault(keys, str(error)) from None

"""A run from its selection to its pages, as the command and the Python API both make it."""

import contextlib
from collections.abc import Iterator, Sequence

from harness import files
from harness.runs.options import Options
from harness.runs.run import Report, run_all
from harness.runs.selecting import Selection, mark_refused
from harness.runs.texts import load_texts
from harness.site.render import check_target, render


@contextlib.contextmanager
def run_and_render(selection: Selection, tasks: Sequence[str], options: Options) -> Iterator[list[Report]]:
    """The pages are rendered after the block, so that the reports can be shown even if that fails."""
    check_target(options.out, with_texts=True)
    for reference in selection.refused:
        mark_refused(reference, tasks, options.out)
    reports = run_all(selection.runs, options) if selection.runs else []
    yield reports
    if any(not report.refusal for report in reports):
        render([options.out], options.out, files.published_results(), load_texts)

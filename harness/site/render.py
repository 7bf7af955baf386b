"""Writing the site: index.html, and beside it one folder with every other page, download and asset."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

import jinja2

from harness import __version__
from harness.errors import InputError
from harness.files import write_atomic
from harness.kinds.base import kind_of
from harness.results.format import Result
from harness.results.store import OnDamage, locked, read_predictions, refuse
from harness.site.board_views import board_table, size_chart
from harness.site.boards import make_boards
from harness.site.entries import Entry, SubmissionRow, by_task, load_rows, slug
from harness.site.submission_views import SubmissionView
from harness.site.tables import Table, metric_name
from harness.site.task_views import TaskView
from harness.types import Item

PAGES = "_pages"
MAX_ITEMS = 10_000
LoadTexts = Callable[[Result], Sequence[Item] | None]

_GENERATOR = b'<meta name="generator" content="harness'
_HERE = Path(__file__).parent


def check_target(out: Path, with_texts: bool = False) -> None:
    """Refuse to replace pages that someone else wrote, and to put data set text into a published site."""
    if with_texts and any(out.glob("results/*/*/predictions.jsonl.gz")):
        raise InputError(f"{out} is a published site, which holds no data set text; choose another output folder")
    index, pages = out / "index.html", out / PAGES
    if index.exists() and _GENERATOR not in index.read_bytes():
        raise InputError(f"{index} was not written by harness, and would be replaced; choose another output folder")
    if pages.is_dir() and any(pages.iterdir()) and not (pages / "harness.css").exists():
        raise InputError(f"{pages} was not written by harness, and would be replaced; choose another output folder")


def render(
    results: Sequence[Path],
    out: Path,
    beside: Path | None = None,
    texts: LoadTexts | None = None,
    on_damage: OnDamage = refuse,
) -> Path:
    """Render the results, and the published ones `beside` them. With `texts`, results also get pages of items.

    The same results always give the same bytes. If a result can't be read, nothing is changed, unless `on_damage`
    lets it pass: the index then names it.
    """
    check_target(out, with_texts=texts is not None)
    is_shared = out.resolve() in map(Path.resolve, results)  # Another run may be writing results into it.
    with locked(out) if is_shared else nullcontext(), tempfile.TemporaryDirectory() as temporary:
        rows, damaged = load_rows(results, beside, on_damage)
        draft = Path(temporary)
        shutil.copytree(_HERE / "assets", draft / PAGES, copy_function=shutil.copyfile)
        for name, content in _files(rows, damaged, texts, beside is not None):
            (draft / name).write_bytes(content.encode(errors="replace"))
        (out / PAGES).mkdir(parents=True, exist_ok=True)
        fresh = sorted((draft / PAGES).iterdir(), key=lambda file: file.name != "harness.css")
        for file in fresh:
            shutil.move(file, out / PAGES / file.name)
        for name in {file.name for file in (out / PAGES).iterdir()} - {file.name for file in fresh}:
            (out / PAGES / name).unlink()
        write_atomic(out / "index.html", (draft / "index.html").read_bytes())
    return out / "index.html"


def _files(
    rows: Sequence[SubmissionRow], damaged: Sequence[str], texts: LoadTexts | None, only_local_items: bool
) -> Iterator[tuple[str, str]]:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    offered: list[Table] = []
    newest = max(entry.result.date for row in rows for entry in row.entries.values())
    environment.globals |= {"version": __version__, "date": newest.date(), "offer": offered.append}
    environment.filters |= {"metric_name": metric_name, "grouped": "{:,}".format}

    def page(name: str, template: str, **values: object) -> Iterator[tuple[str, str]]:
        """A page, and the downloads of the tables that it shows."""
        links = {"pages": f"{PAGES}/", "home": name} if name == "index.html" else {"pages": "", "home": "../index.html"}
        yield (
            f"{PAGES}/{name}" if name != "index.html" else name,
            environment.get_template(template).render(links | values),
        )
        while offered:
            yield from ((f"{PAGES}/{file}", content) for file, content in offered.pop().downloads().items())

    tasks = {task.name: task for task in by_task(rows)}
    for row in rows:
        for name, entry in row.entries.items():
            if texts and (row.is_local or not only_local_items) and (items := texts(entry.result)):
                entry.items_page = f"items.{slug(row.name)}.{slug(name)}.html"
                yield from page(
                    entry.items_page, "items.html", entry=entry, task=tasks[name], **_item_lines(entry, items)
                )
    boards = make_boards(list(tasks.values()))
    yield from page(
        "index.html", "index.html", boards=boards, damaged=damaged, board_table=board_table, size_chart=size_chart
    )
    for board in boards:
        for task in board.tasks:
            yield from page(task.page, "task.html", view=TaskView(task, board))
    for row in rows:
        yield from page(row.page, "submission.html", view=SubmissionView(row, tasks))


def _item_lines(entry: Entry, items: Sequence[Item]) -> dict[str, object]:
    """The first seed's predictions, each with its item, and as the kind shows the two."""
    result, by_id = entry.result, {item.id: item for item in items}
    rows = [row for row in read_predictions(entry.folder, result) if row.seed == result.seeds[0] and row.id in by_id]
    kind = kind_of(result)
    return {"kind": kind, "lines": [(by_id[row.id], row, kind.shown(by_id[row.id], row)) for row in rows[:MAX_ITEMS]]}

"""Files as users have them, through `harness new task`."""

import json
from pathlib import Path

import pytest
import yaml

from tests.authoring.test_authoring import NUMBERS, scene
from tests.toys import harness, write


def new_task(rows, status=0):
    """What the command says about a file of JSON Lines. The task is items.yaml."""
    return harness("new", "task", write("items.jsonl", "\n".join(map(json.dumps, rows))), status=status).output


def draft():
    return yaml.safe_load(Path("items.yaml").read_text())


@pytest.mark.parametrize("mark", [-1, "-1.0", "N/A", "#N/A"])
@pytest.mark.parametrize(
    "row",
    [
        lambda n: {"text": scene(n), "label": n % 3},
        lambda n: {"text": scene(n), "label": n % 2},
        lambda n: {"question": scene(n), "options": ["in", "out"], "label": n % 2},
    ],
)
def test_a_mark_for_a_missing_label_points_to_filter(row, mark):
    said = new_task([*map(row, NUMBERS), row(99) | {"label": mark}], status=2)
    assert "row 49" in said and "`filter`" in said and 'use "1"' not in said

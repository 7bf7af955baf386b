"""Toy tasks of the kinds that are scored by likelihood."""

import json

import yaml

from tests.toys import ANIMALS, write

TEXTS = [{"text": f"The {animal} sleeps in the barn" + ", and so on" * n + "."} for n, animal in enumerate(ANIMALS)]
PAIRS = [{"good": f"The {animal} sleeps.", "bad": f"The {animal} sleep."} for animal in ANIMALS]
QUIZ = [
    {
        "context": f"Question: Where is the {animal}?\nAnswer:",
        "choices": ["in the barn", "away", "Zoë knows"],
        "label": n % 3,
    }
    for n, animal in enumerate(ANIMALS)
]


def write_rows(name, rows):
    return write(f"{name}.jsonl", "".join(json.dumps(row) + "\n" for row in rows))


def write_task(name, kind, rows, dev=(), **keys):
    """Each column has the name of its role."""
    data = {"test": write_rows(name, rows)} | ({"dev": write_rows(f"{name}-dev", dev)} if dev else {})
    task = {"kind": kind, "data": data, "fields": {column: column for column in rows[0]}}
    return write(f"{name}.yaml", yaml.safe_dump(task | keys))

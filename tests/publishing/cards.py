"""Runs the code of model cards in this Python, and notes what their models give. It imports nothing of harness.

python -m tests.publishing.cards FOLDER...
"""

import json
import re
import sys
import textwrap
from pathlib import Path

from tests import saved_models


def as_its_card_says(folder, base=None):
    block = re.search(r"## Use\n\n(.*?)\n\n\S", Path(folder, "README.md").read_text(), re.DOTALL)[1]
    code, names = re.sub(r"(?m)^base = .*", f"base = {base!r}", textwrap.dedent(block)), {}
    exec(code.replace('folder = "."', f"folder = {str(folder)!r}"), names)
    return names["model"], names["tokenizer"]


def scores(folder):
    """The base is in model/ beside the folder. None if the card asks for the other version."""
    try:
        model, tokenizer = as_its_card_says(folder, str(folder.parent / "model"))
    except ImportError as error:
        assert "is required" in str(error)
        return None
    return saved_models.reference(model.config.model_type, model, tokenizer)


if __name__ == "__main__":
    print(json.dumps([scores(Path(name)) for name in sys.argv[1:]]))

"""The README of an exported checkpoint."""

import re

import yaml

from harness.results.format import Result

BASE_FOLDER = "base"
_INPUTS = {
    "classification": "Give it `tokenizer(text, text_pair, truncation=True)`, or the text alone if items have no pair.",
    "verification": 'Give it `tokenizer(premise, hypothesis, truncation=True)`, with `""` where there is no premise.',
}


def model_card(result: Result, seed: int, architecture: str | None, has_own_base: bool) -> str:
    """`architecture` is the class of a whole model, and None for an adapter."""
    assert result.model
    model, task = result.model, result.task
    facts: dict[str, object] = {"library_name": "transformers" if architecture else "adapter-transformers"}
    facts |= {"base_model": model.name} if model.commit else {}
    score = result.metrics[result.leading]
    interval = "undefined" if score.value is None else f"{score.value:.3f} (95%: {score.low:.3f} to {score.high:.3f})"
    remarks = [f"the mean over {len(result.seeds)} seeds"] * (len(result.seeds) > 1)
    remarks += [f"a trial with --limit {result.limit}"] * bool(result.limit)
    return (
        "\n\n".join(
            [
                f"---\n{yaml.safe_dump(facts)}---",
                f"# {_text(result.submission.title)}",
                f"{'A model' if architecture else 'An adapter'} that harness trained from {_text(model.name)} "
                f"with seed {seed}, and chose on the dev split of {_text(task.title)}.",
                f"Test {_text(result.leading)} on {result.n:,} items: {', '.join([interval, *remarks])}.",
                f"The task's licence: {_text(task.licence) or 'not stated'}. The terms of the base model and of the "
                "training text apply too.",
                "## Use",
                _block(_usage(result, architecture, has_own_base)),
                *[_INPUTS.get(task.kind, "")] * (result.training[-1].stage == "classification"),
                "## Recipe",
                _block(yaml.safe_dump(result.submission.spec, sort_keys=False, allow_unicode=True)),
            ]
        )
        + "\n"
    )


def _usage(result: Result, architecture: str | None, has_own_base: bool) -> str:
    assert result.model
    if architecture:
        start = "folder"
    elif has_own_base:
        start = f'f"{{folder}}/{BASE_FOLDER}"'
    else:
        start = repr(result.model.name) + (f", revision={result.model.commit!r}" if result.model.commit else "")
    heads = {"classification": "AutoAdapterModel", "masked-lm": "AutoModelForMaskedLM"}
    loader = architecture or heads.get(result.training[-1].stage, "AutoModelForCausalLM")
    is_flexible = loader == "AutoAdapterModel"
    lines = [
        *["import adapters"] * (not architecture),
        "import transformers",
        "",
        'folder = "."  # where this file is',
        f"tokenizer = transformers.AutoTokenizer.from_pretrained({start})",
        f"model = {'adapters' if is_flexible else 'transformers'}.{loader}.from_pretrained({start})",
        *["adapters.init(model)"] * (not architecture and not is_flexible),
        *["model.load_adapter(folder, set_active=True, use_safetensors=True)"] * (not architecture),
        "model.eval()",
    ]
    return "\n".join(lines)


def _text(words: str) -> str:
    return re.sub(r"([\\`*_\[\]<>&!#|~$])", r"\\\1", " ".join(words.split()))


def _block(code: str) -> str:
    """Indented, since no text can close such a block as it could a fence."""
    return "\n".join(f"    {line}".rstrip() for line in code.splitlines())

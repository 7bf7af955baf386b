"""`harness lm-eval`."""

import sys
from pathlib import Path

import click


@click.command("lm-eval", context_settings={"ignore_unknown_options": True}, add_help_option=False)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def lm_eval(arguments: tuple[str, ...]) -> None:
    """Run lm-eval's own command line, with harness's engine as the default model."""
    import yaml
    from lm_eval._cli import HarnessCLI
    from lm_eval.api.registry import model_registry
    from lm_eval.models import MODEL_MAPPING  # noqa: F401  (it registers lm-eval's own models only while there are none)
    from lm_eval.utils import setup_logging

    if "harness" not in model_registry:
        model_registry.register("harness", target="harness:HarnessLM")
    setup_logging()
    own, sys.argv = sys.argv, ["harness lm-eval", *arguments]
    try:
        cli = HarnessCLI()
        options = cli.parse_args()
    finally:
        sys.argv = own
    if options.command == "run":
        configured = yaml.safe_load(Path(options.config).read_bytes()) if options.config else {}
        options.model = options.model or configured.get("model", "harness")
        if options.model == "harness":
            options.device = options.device or configured.get("device", "auto")
    cli.execute(options)

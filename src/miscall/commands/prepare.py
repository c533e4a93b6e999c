from typing import Any

import click

from miscall.commands._options import run_options


@click.command()
@run_options
def command(tag: str, **settings: Any) -> None:
    """Write a run's items to data/items/TAG.jsonl."""
    from miscall.params.run import RunSpec
    from miscall.stages import prepare
    from miscall.study import Study

    prepare.write(Study(), tag, RunSpec(**{k: v for k, v in settings.items() if v is not None}))

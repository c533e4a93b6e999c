from typing import Any

import click

from miscall.commands._inputs import ensure_items, held
from miscall.commands._options import run_options


@click.command()
@run_options
def command(tag: str, replace: bool, **options: Any) -> None:
    """Write a run's items to data/items/TAG.jsonl."""
    from miscall.study import Study

    study = Study()
    with held(study, tag):
        ensure_items(study, tag, options, replace)

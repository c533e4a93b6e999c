from typing import Any

import click

from miscall.commands._inputs import ensure_features, ensure_items, held
from miscall.commands._options import run_options


@click.command()
@run_options
def command(tag: str, replace: bool, **options: Any) -> None:
    """Run the model once, and keep its outputs and features.

    Writes data/generations/TAG.jsonl and features/TAG.h5. After an interruption, the same command resumes.
    """
    from miscall.study import Study

    study = Study()
    with held(study, tag):
        ensure_items(study, tag, options, replace)
        ensure_features(study, tag)
    click.echo(f"Outputs: {study.generations(tag)}\nFeatures: {study.features(tag)}")

import click

from miscall.commands._inputs import with_labels
from miscall.commands._options import tag_option


@click.command()
@tag_option
def command(tag: str) -> None:
    """Label a run's outputs, in data/labels/TAG.jsonl."""
    from miscall.calls.labels import read_labels, summary

    study = with_labels(tag)
    click.echo(summary(label.mode for label in read_labels(study.labels(tag))), err=True)

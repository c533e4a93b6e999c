import click

from miscall.commands._inputs import ensure_labels


@click.command()
@click.option("--tag", required=True, help="The run's name.")
def command(tag: str) -> None:
    """Label a run's outputs, in data/labels/TAG.jsonl."""
    from miscall.calls.labels import read_labels, summary
    from miscall.lock import sole_writer
    from miscall.study import Study

    study = Study()
    with sole_writer(study, tag):
        ensure_labels(study, tag)
    click.echo(summary(label.mode for label in read_labels(study.labels(tag))), err=True)

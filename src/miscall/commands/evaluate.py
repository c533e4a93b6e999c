import click

from miscall.commands._aucs import echo_results
from miscall.commands._inputs import ensure_labels


@click.command()
@click.option("--tag", required=True, help="The run's name.")
def command(tag: str) -> None:
    """Score a run with every detector, on tools that it never saw."""
    from miscall.lock import sole_writer
    from miscall.protocol.results import Results
    from miscall.stages import evaluate
    from miscall.study import Study

    study = Study()
    with sole_writer(study, tag):
        ensure_labels(study, tag)
        evaluate.run(study, tag)
    path = study.run_file(tag, "results.json")
    echo_results(Results.load(path), path)

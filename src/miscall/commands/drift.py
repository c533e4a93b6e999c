import click

from miscall.commands._inputs import ensure_scores, held


@click.command()
@click.argument("run")
@click.argument("rerun")
def command(run: str, rerun: str) -> None:
    """Compare a run with its re-extraction, item by item: texts, labels, features and AUCs."""
    from miscall.protocol.paired import Drift
    from miscall.report.drift import drift_tables
    from miscall.report.terminal import plain
    from miscall.stages.drift import compare
    from miscall.study import Study

    study, name = Study(), f"{run}_vs_{rerun}"
    for tag in (run, rerun):
        with held(study, tag):
            ensure_scores(study, tag)
    drift, path = compare(study, run, rerun), Drift.path(study.root, name)
    drift.save(path)
    click.echo("\n\n".join([*map(plain, drift_tables(name, drift)), f"Written to {path}"]))

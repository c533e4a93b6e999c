import click

from miscall.commands._aucs import echo_ending, echo_table
from miscall.commands._inputs import ensure_labels


@click.command()
@click.option("--tag", required=True, help="The run's name.")
def command(tag: str) -> None:
    """Run the controls: shuffled labels, resolution ladder, Jensen gap and label efficiency."""
    from miscall.lock import sole_writer
    from miscall.protocol.results import Controls
    from miscall.stages import controls
    from miscall.study import Study

    study = Study()
    with sole_writer(study, tag):
        ensure_labels(study, tag)
        controls.run(study, tag)
    path = study.run_file(tag, "controls.json")
    result = Controls.load(path)
    shuffled = [(name, row.auc) for name, row in result.permutation.items()]
    echo_table(["shuffled labels", "AUC"], [*shuffled, ("sd of chance, per seed", result.chance_sd)])
    echo_table(["resolution", "AUC"], [(name, row.auc) for name, row in result.ladder.items()])
    if budgets := result.label_efficiency:
        echo_table(
            ["wrong calls kept", *budgets[0].detectors],
            [[f"{budget.share:.0%}", *(row.auc for row in budget.detectors.values())] for budget in budgets],
        )
    echo_ending(result.notes, path)

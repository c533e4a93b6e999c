import click


@click.command()
def command() -> None:
    """List the detectors: name, tier and what each reads."""
    from miscall.detectors.panel import PANEL

    width = max(map(len, PANEL))
    for detector in PANEL.values():
        click.echo(f"{detector.name:{width}}  {detector.tier:9}  {detector.about}")

import click

from miscall.commands import _bench
from miscall.commands._group import Modules


@click.group(cls=Modules, package=_bench)
def command() -> None:
    """Time miscall beside its baseline, in one run."""

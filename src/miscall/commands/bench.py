import pkgutil
from importlib import import_module

import click

from miscall.commands import _bench


class Benches(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(_bench.__path__) if module.name[0] != "_"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        known = cmd_name in self.list_commands(ctx)
        return import_module(f"{_bench.__name__}.{cmd_name}").command if known else None


@click.group(cls=Benches)
def command() -> None:
    """Time miscall beside its baseline, in one run."""

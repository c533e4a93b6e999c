"""The `miscall` command: finds the modules of `miscall.commands`, and shows errors as one line."""

import pkgutil
from importlib import import_module
from typing import Any

import click

from miscall import commands
from miscall.errors import MiscallError


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__) if module.name[0] != "_"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        known = cmd_name in self.list_commands(ctx)
        return import_module(f"miscall.commands.{cmd_name}").command if known else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except MiscallError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="miscall")
def main() -> None:
    """Tell, from one pass of a language model, whether its tool call is wrong."""

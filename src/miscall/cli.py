"""The `miscall` command: finds the modules of `miscall.commands`, and shows errors as one line."""

from typing import Any

import click

from miscall import commands
from miscall.commands._group import Modules
from miscall.errors import MiscallError


class Commands(Modules):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except MiscallError as error:
            raise click.ClickException(str(error)) from None


@click.group(
    cls=Commands,
    package=commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="miscall")
def main() -> None:
    """Tell, from one pass of a language model, whether its tool call is wrong."""

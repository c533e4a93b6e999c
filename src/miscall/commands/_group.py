"""A group whose commands are the modules of a package, each imported only when it is needed."""

import pkgutil
from importlib import import_module
from types import ModuleType
from typing import Any

import click


class Modules(click.Group):
    def __init__(self, package: ModuleType, **settings: Any) -> None:
        super().__init__(**settings)
        self.package = package

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [
            module.name for module in pkgutil.iter_modules(self.package.__path__) if module.name[0] != "_"
        ]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        known = cmd_name in self.list_commands(ctx)
        return import_module(f"{self.package.__name__}.{cmd_name}").command if known else None

"""Every module here is a section: it has an ORDER, and `section(grid) -> Section | None`."""

import pkgutil
from importlib import import_module

from miscall.report.document import Section
from miscall.report.runs import Grid


def all_sections(grid: Grid) -> list[Section]:
    names = [module.name for module in pkgutil.iter_modules(__path__) if module.name[0] != "_"]
    modules = sorted((import_module(f"{__name__}.{name}") for name in names), key=lambda module: module.ORDER)
    return [section for module in modules if (section := module.section(grid))]

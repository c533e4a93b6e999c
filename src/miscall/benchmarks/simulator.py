"""BFCL's simulated APIs, imported from its hash-checked wheel. Methods are called by name, with literals."""

import decimal
import json
import sys
from collections.abc import Sequence
from copy import deepcopy
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import mpmath

from miscall.benchmarks.bfcl import as_tool, data_rows

# Each API's class, and the name of both its module and its file of schemas.
_MODULES = {
    "GorillaFileSystem": "gorilla_file_system",
    "MathAPI": "math_api",
    "MessageAPI": "message_api",
    "TicketAPI": "ticket_api",
    "TradingBot": "trading_bot",
    "TravelAPI": "travel_booking",
    "TwitterAPI": "posting_api",
    "VehicleControlAPI": "vehicle_control",
}


@cache
def api_tools(wheel: Path, api: str) -> list[dict[str, Any]]:
    return [as_tool(function) for function in data_rows(wheel, f"multi_turn_func_doc/{_MODULES[api]}")]


@cache
def _api_class(wheel: Path, api: str) -> Any:
    sys.path.insert(0, entry := str(wheel.resolve()))
    try:
        return getattr(
            import_module(f"bfcl_eval.eval_checker.multi_turn_eval.func_source_code.{_MODULES[api]}"), api
        )
    finally:
        sys.path.remove(entry)


class Simulator:
    """The APIs of one conversation, in their starting state."""

    def __init__(self, wheel: Path, apis: Sequence[str], states: dict[str, Any]) -> None:
        self._owner: dict[str, Any] = {}
        for api in apis:
            instance = _api_class(wheel, api)()
            if hasattr(instance, "_load_scenario"):
                instance._load_scenario(deepcopy(states.get(api, {})))
            self._owner |= {tool["name"]: instance for tool in api_tools(wheel, api)}

    def result(self, name: str, arguments: dict[str, Any]) -> str:
        """What the call returns, as the text of a tool message. A call that raises has that as its result."""
        method = getattr(self._owner[name], name)
        # The math API sets the precision of both libraries for the whole process.
        with decimal.localcontext(), mpmath.workprec(mpmath.mp.prec):
            try:
                returned = method(**deepcopy(arguments))
            except Exception as error:
                returned = {"error": str(error)}
            return json.dumps(returned, default=str) if isinstance(returned, dict) else str(returned)

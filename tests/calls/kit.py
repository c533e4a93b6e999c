"""Tools and items that the tests of calls/ share."""

from miscall.items import GoldCall, Item


def tool(name, required=(), **properties):
    """A property is a type's name, or a whole schema."""
    schemas = {key: {"type": kind} if isinstance(kind, str) else kind for key, kind in properties.items()}
    return {"name": name, "parameters": {"type": "object", "properties": schemas, "required": list(required)}}


def call(name, /, **arguments):
    return {"name": name, "arguments": arguments}


TOOLS = [
    tool("water", ["litres"], litres="integer", bed="string", warm={"type": "boolean", "default": False}),
    tool("sow", ["seed"], seed="string", depth="number", plan="object", rows="array"),
    tool("shed.lock"),
]


def item(*gold, tools=TOOLS, lists=False, unjudged=(), **fields):
    calls = [GoldCall(**answer, accepted_lists=lists, unjudged=list(unjudged)) for answer in gold]
    return Item(**{"id": "a", "category": "test", "messages": [], "tools": tools, "gold": calls} | fields)

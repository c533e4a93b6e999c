"""What a conversation says, in a form in which a call's words and numbers can be looked up."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

STEM = 5  # letters that stand for a word, so that "calculating" finds "calculate"

_SPACELESS = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, Japanese, Chinese, Korean
_WORD = re.compile(rf"[{_SPACELESS}]|[^\W\d_{_SPACELESS}]+")
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")
_NUMBER = re.compile(r"\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?(?:[eE][-+]?\d{1,2}(?!\d))?")
_SPELLED = re.findall(r"\w+", "zero one two three four five six seven eight nine ten eleven twelve")
_FILLERS = (
    "a an and are as at be by can could do for from how i if in is it me my of on or please that the this to "
    "want what which with would you"
)
_SKIPPED = frozenset(_FILLERS.split())


def words(text: str) -> set[str]:
    found = _WORD.findall(_CAMEL.sub(" ", text).casefold())
    return {(word.removesuffix("s") or word)[:STEM] for word in found if word not in _SKIPPED}


def numbers(text: str) -> set[float]:
    """Signs are left out, since a hyphen is as often a dash."""
    return {float(number.replace(",", "")) for number in _NUMBER.findall(text)}


def digits(number: float) -> str:
    """The same for 5% and 0.05, and for 2 million and 2000000."""
    return f"{number:.11e}".partition("e")[0]


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from leaves(inner)
    else:
        yield value


def as_text(value: Any) -> str:
    """Its strings and numbers. True, false and null are never copied from anywhere."""
    return " ; ".join(str(leaf) for leaf in leaves(value) if not isinstance(leaf, bool | None))


def found_share(wanted: set[Any], known: set[Any]) -> float:
    return len(wanted & known) / len(wanted) if wanted else 1.0


class Source:
    """A text that values may have come from."""

    def __init__(self, text: str) -> None:
        self.text, self.words = text.casefold(), words(text)
        self.numbers = numbers(text)
        spelled = set(re.findall(r"[a-z]+", self.text))
        self.implied = (
            self.numbers
            | numbers(text.replace(",", " "))
            | {float(n) for n, word in enumerate(_SPELLED) if word in spelled}
        )
        self.digits = set(map(digits, self.implied))


def conversation_text(messages: Sequence[Mapping[str, Any]]) -> str:
    calls = [
        call["function"]["arguments"] for message in messages for call in message.get("tool_calls") or []
    ]
    return "\n".join([*(message.get("content") or "" for message in messages), as_text(calls)])


def request_text(messages: Sequence[Mapping[str, Any]]) -> str:
    return next((m.get("content") or "" for m in reversed(messages) if m["role"] == "user"), "")

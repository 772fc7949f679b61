"""Completing numpydoc docstrings from shared entries, so that each is written once."""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

Public = TypeVar("Public", bound=Callable[..., Any])

_HEADING = re.compile(r"^([A-Z][A-Za-z ]+)\n-{3,}\n", re.MULTILINE)
_ENTRY = re.compile(r"^(\w+)(.*(?:\n+ .*)*)", re.MULTILINE)


def documented(
    *glossaries: str, set_by_fit: str = "", returns: str = ""
) -> Callable[[Public], Public]:
    """Give a docstring an entry for each parameter and, for a class, each fitted attribute.

    A glossary is a list of numpydoc entries. The docstring's own entries come first, and then
    those of the last glossary that has one. Defaults are taken from the signature. A class
    gets the attributes that it has as properties, and all those of the glossary `set_by_fit`.
    `returns` is the section Returns of a function that has none of its own.
    """
    shared = _entries("\n".join(glossaries))

    def complete(public: Public) -> Public:
        introduction, *parts = _HEADING.split(inspect.cleandoc(public.__doc__ or ""))
        own = dict(zip(parts[::2], parts[1::2], strict=True))
        known = shared | _entries(own.pop("Parameters", ""))
        parameters = [
            _with_default(name + known[name], parameter.default)
            for name, parameter in inspect.signature(public).parameters.items()
            if name in known
        ]
        fitted = {name: shared[name] for name in shared if name[-1] == "_" and name in dir(public)}
        attributes = fitted | _entries(set_by_fit) | _entries(own.pop("Attributes", ""))
        sections = {
            "Parameters": "\n".join(parameters),
            "Attributes": "\n".join(name + text for name, text in attributes.items()),
            "Returns": returns,
        }
        written = [f"{k}\n{'-' * len(k)}\n{v.strip()}" for k, v in (sections | own).items() if v]
        public.__doc__ = "\n\n".join([introduction.strip(), *written]) + "\n"
        return public

    return complete


def _entries(text: str) -> dict[str, str]:
    return dict(_ENTRY.findall(text))


def _with_default(entry: str, default: Any) -> str:
    if default is inspect.Parameter.empty:
        return entry
    return entry.replace("\n", f", default={default!r}\n", 1)

"""`ubjax list`: the types that an experiment file can name."""

import dataclasses
import inspect
import textwrap
from typing import Annotated, Any

from typer import Argument, echo

_LINE_WIDTH = 100
_MAX_DEFAULT_LENGTH = 24  # A dataclass with a longer repr is abbreviated.
_PREFIXES: dict[Any, str] = {
    inspect.Parameter.VAR_POSITIONAL: "*",
    inspect.Parameter.VAR_KEYWORD: "**",
}


def list_types(
    name: Annotated[str | None, Argument(help="A section, or one type in full.")] = None,
) -> None:
    """Show the learners, environments and their parts, with their parameters."""
    from ubjax import registry

    sections = registry.list_sections()
    if name is None:
        for title, factories in sections.items():
            _print_section(title, factories)
    elif name in sections:
        _print_section(name, sections[name])
    else:
        factory = registry.find_factory(name, "NAME")
        echo(f"{format_signature(name, factory)}\n\n{inspect.getdoc(factory)}")


def format_signature(name: str, factory: Any) -> str:
    """The call `name(...)`, with the parameters of `factory` and their defaults."""
    from ubjax import registry

    parts: list[str] = []
    for key, parameter in registry.get_parameters(factory).items():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        parts.append(_PREFIXES.get(parameter.kind, "") + key + _format_default(parameter.default))
    return f"{name}({', '.join(parts)})"


def get_summary(factory: Any) -> str:
    """The first paragraph of the docstring of `factory`, on one line."""
    return " ".join((inspect.getdoc(factory) or "").partition("\n\n")[0].split())


def _format_default(value: Any) -> str:
    if value is inspect.Parameter.empty:
        return ""
    if dataclasses.is_dataclass(value) and len(repr(value)) > _MAX_DEFAULT_LENGTH:
        return f"={type(value).__name__}(...)"
    return "=..." if repr(value).startswith("<") else f"={value!r}"


def _print_section(title: str, factories: dict[str, Any]) -> None:
    echo(f"{title}:")
    for name, factory in factories.items():
        echo(_wrap_text(format_signature(name, factory), first_indent=2, other_indent=8))
        echo(_wrap_text(get_summary(factory), first_indent=4, other_indent=4))
    echo()


def _wrap_text(text: str, first_indent: int, other_indent: int) -> str:
    return textwrap.fill(
        text, _LINE_WIDTH, initial_indent=" " * first_indent, subsequent_indent=" " * other_indent
    )

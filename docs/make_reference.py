"""Writes docs/reference/api.md from the public signatures and docstrings."""

import enum
import inspect
import pathlib
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import ubjax
import ubjax.gym
from ubjax.cli import listing

PAGE = pathlib.Path(__file__).parent / "reference/api.md"
HEADER = """# API reference

`help()` gives each parameter. Members of a class's base are listed only under that base.
`python docs/make_reference.py` writes this page."""


def list_exports(module: ModuleType) -> dict[str, Any]:
    """The names in `module.__all__`, or else the public classes and functions that it defines."""
    names = getattr(module, "__all__", None) or [
        name
        for name, value in vars(module).items()
        if not name.startswith("_") and getattr(value, "__module__", None) == module.__name__
    ]
    return {name: getattr(module, name) for name in sorted(names, key=str.lower)}


def list_namespaces(path: str = "ubjax", module: ModuleType = ubjax) -> dict[str, ModuleType]:
    """`module` and the modules that it exports, recursively, by their dotted paths."""
    # `ubjax` does not export `gym`, which needs an optional dependency.
    namespaces = {path: module, "ubjax.gym": ubjax.gym}
    for name, value in list_exports(module).items():
        if inspect.ismodule(value):
            namespaces |= list_namespaces(f"{path}.{name}", value)
    return namespaces


def list_members(cls: type) -> dict[str, Any]:
    """The public methods and properties that ubjax defines on `cls` or on its base classes."""
    field_names = {*getattr(cls, "__dataclass_fields__", ()), *getattr(cls, "_fields", ())}
    members = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("ubjax"):
            members |= vars(base)
    return {
        name: member
        for name, member in sorted(members.items())
        if not name.startswith("_") and name not in field_names and is_defined_by_ubjax(member)
    }


def is_defined_by_ubjax(member: Any) -> bool:
    """Whether `member` is a property, or a method that no library's decorator has added."""
    if inspect.isfunction(member):
        return member.__module__.startswith("ubjax")
    return hasattr(member, "__get__")


def format_entry(name: str, value: Any) -> str:
    """The signature of `value`, if it has one, and the first paragraph of its docstring."""
    has_signature = callable(value) and not (
        inspect.isclass(value) and issubclass(value, Exception | enum.Enum)
    )
    title = listing.format_signature(name, value) if has_signature else name
    for receiver in ("(self, ", "(self"):
        title = title.replace(receiver, "(")
    summary = "" if isinstance(value, str | float) else listing.get_summary(value)
    return f"`{title}`: {summary}" if summary else f"`{title}`"


def format_class(name: str, cls: type, public_classes: set[type]) -> Iterator[str]:
    """The entry of `cls`, and one for each member that its nearest public base class lacks."""
    base = next((base for base in cls.__mro__[1:] if base in public_classes), None)
    yield f"- {format_entry(name, cls)}" + (f" Base: `{base.__name__}`." if base else "")
    for member_name in list_members(cls):
        if base is None or member_name not in list_members(base):
            yield f"  - {format_entry(f'{name}.{member_name}', getattr(cls, member_name))}"


def render_page() -> str:
    exports = {path: list_exports(module) for path, module in sorted(list_namespaces().items())}
    public_classes = {
        value for names in exports.values() for value in names.values() if inspect.isclass(value)
    }
    lines = [HEADER]
    for path, names in exports.items():
        lines += ["", f"## `{path}`", ""]
        for name, value in names.items():
            if inspect.isclass(value):
                lines += format_class(name, value, public_classes)
            elif not inspect.ismodule(value):
                lines.append(f"- {format_entry(name, value)}")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render_page(), "utf-8")

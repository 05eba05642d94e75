"""A digest of all the Python code and data that tracing a value can read.

It follows the live objects: classes, their methods, and each one's closure, defaults and globals.
So it changes when any of them is redefined, patched or edited in place. It does not look inside the
numerical libraries. Where it cannot rule out another input, such as a file, a clock, NumPy's random
state or an extension module, there is no digest.
"""

import builtins
import contextlib
import dis
import functools
import hashlib
import itertools
import operator
import sys
import types
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, TypeAliasType, TypeVar

import jax
import numpy as np

from ubjax.numerics.pytrees import flatten_arrays

# Modules whose functions depend only on their arguments, and which are identified by name.
_PURE_MODULES = (
    *("_functools.", "_operator.", "abc.", "bisect.", "builtins.", "chex.", "collections."),
    *("contextlib.", "copy.", "copyreg.", "dataclasses.", "enum.", "fractions.", "functools."),
    *("itertools.", "jax.", "jaxlib.", "math.", "numbers.", "numpy.", "operator.", "optax."),
    *("scipy.special.", "typing.", "ubjax.compiler."),
)
_IMPURE_MODULES = ("numpy.random.", "numpy.ctypeslib.", "jax.debug.", "jax.experimental.")
# The part of ubjax that is traced. Its code is known to be pure, but users may patch it.
_TRACED_PACKAGES = tuple(
    f"ubjax.{name}."
    for name in (
        *("contexts", "core", "envs", "learners", "loop", "models", "numerics", "policies"),
        "offline.rejection_sampling",
    )
)
# Functions of pure modules that read a file or a namespace, or whose effect a user would miss.
_IMPURE_FUNCTIONS = {
    *("__import__", "breakpoint", "eval", "exec", "fromfile", "fromregex", "genfromtxt", "globals"),
    *("hash", "id", "input", "load", "loadtxt", "memmap", "open", "open_memmap", "print"),
}
_IMPURE_ATTRIBUTES = {"__globals__", "__subclasses__", "from_file"}
_IMPURE_INSTRUCTIONS = {"IMPORT_NAME", "STORE_GLOBAL", "DELETE_GLOBAL"}
# Class attributes that Python generates or fills in lazily, and that no computation reads.
_IGNORED_ATTRIBUTES = {
    *("__annotate_func__", "__annotations__", "__annotations_cache__", "__dataclass_fields__"),
    *("__dataclass_params__", "__doc__", "__orig_bases__", "__parameters__", "__repr__"),
    *("__classdictcell__", "__hash__", "__slotnames__", "__type_params__", "_abc_impl"),
}
_SCALARS = {bool, bytes, complex, float, int, range, str, *map(type, (None, ..., NotImplemented))}
_NAMED_TYPES = {types.GetSetDescriptorType, types.MemberDescriptorType, TypeVar, TypeAliasType}
_IMMUTABLE_TYPE_FLAG = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE: the class is written in C.
# Beyond these, hashing would take longer than tracing.
_MAX_OBJECT_COUNT = 100_000
_MAX_ARRAY_BYTES = 2**26


class _UnknownInputError(Exception):
    """Tracing may read something that the digest does not cover."""


def hash_dependencies(value: Any) -> str | None:
    """Return a digest that is the same in every process, or None if there can be none."""
    return _Walker().compute_digest(value)


def compute_dependency_key(value: Any) -> Hashable | None:
    """A faster `hash_dependencies` for caches in memory. It checks ubjax only for patches."""
    walker = _Walker(skips_package=True)
    if not (digest := walker.compute_digest(value)):
        return None
    version = get_package_version(tuple(walker.skipped))
    return (digest, version) if isinstance(version, str) else hash_dependencies(value)


def get_package_version(value: Hashable) -> Hashable | None:
    """Return a key that a patch to ubjax changes, or None if a patch has added user code.

    `value` consists of ubjax's own classes and functions. The key is its digest, if it has one.
    """
    return _PatchDetector(value).get_version()


@functools.lru_cache(maxsize=256)
class _PatchDetector:
    """Hashes a value again only if a class or a module that it uses has another attribute."""

    def __init__(self, value: Any) -> None:
        self._value = value
        self._scan_dependencies()

    def get_version(self) -> Hashable | None:
        attributes = self._list_attributes()
        are_same = map(operator.is_, attributes, self._attributes, strict=True)
        if len(attributes) != len(self._attributes) or not all(are_same):
            self._scan_dependencies()
        return self._version

    def _scan_dependencies(self) -> None:
        walker = _Walker()
        digest = walker.compute_digest(self._value)
        self._version = None if walker.has_user_code else digest or object()
        self._namespaces = list(walker.namespaces.values())
        self._attributes = self._list_attributes()

    def _list_attributes(self) -> list[Any]:
        return list(itertools.chain.from_iterable(item.values() for item in self._namespaces))


class _Walker:
    def __init__(self, *, skips_package: bool = False) -> None:
        self._skips_package = skips_package
        self.skipped: list[Any] = []  # ubjax's definitions, of which only the names are hashed
        self.tokens: list[Any] = []
        self._visited: dict[int, tuple[int, Any]] = {}  # It keeps objects alive, so ids are unique.
        self._array_bytes = 0
        self.namespaces: dict[int, Mapping[str, Any]] = {}  # of classes and of ubjax's modules
        self.has_user_code = False

    def compute_digest(self, value: Any) -> str | None:
        try:
            self.visit(value)
        except _UnknownInputError, RecursionError:
            return None
        return hashlib.sha256(repr(self.tokens).encode()).hexdigest()

    def visit(self, value: Any) -> None:
        cls = type(value)
        if len(self.tokens) > _MAX_OBJECT_COUNT:
            raise _UnknownInputError
        if cls in _SCALARS:
            self.tokens.append(value)
        elif cls is tuple:  # Whether equal tuples are one object differs between processes.
            self._visit_items("tuple", value)
        elif id(value) in self._visited:
            self.tokens.append(("reference", self._visited[id(value)][0]))
        else:
            self._visited[id(value)] = len(self._visited), value
            self._visit_object(value)

    def _visit_items(self, kind: str, items: Iterable[Any]) -> None:
        self.tokens.append((kind,))
        for item in items:
            self.visit(item)
        self.tokens.append(())

    def _visit_object(self, value: Any) -> None:
        cls = type(value)
        if self._skips_package and _is_package_definition(value):
            self.skipped.append(value)
            self.tokens.append((value.__module__, value.__name__))
        elif cls is types.FunctionType:
            self._visit_function(value)
        elif isinstance(value, type):
            self._visit_class(value)
        elif cls in (list, dict, types.MappingProxyType):
            self._visit_items(cls.__name__, value if cls is list else value.items())
        elif cls in (set, frozenset):
            self._visit_items(cls.__name__, sorted(value, key=repr))
        elif cls is np.ndarray or isinstance(value, np.generic | jax.Array):
            self._visit_array(value)
        elif cls is jax.tree_util.PyTreeDef:
            self._visit_items("pytree", [_get_node_data(value), *value.children()])
        elif cls in (types.MethodType, classmethod, staticmethod):
            self._visit_items(cls.__name__, (value.__func__, getattr(value, "__self__", None)))
        elif cls is property:
            self._visit_items("property", (value.fget, value.fset))
        elif cls is types.CodeType:
            fields = value.co_code, value.co_consts, value.co_names, value.co_exceptiontable
            counts = value.co_argcount, value.co_kwonlyargcount, value.co_flags
            self._visit_items("code", (*fields, *counts, value.co_varnames, value.co_freevars))
        elif cls in _NAMED_TYPES:
            self.tokens.append((cls.__name__, value.__name__))
        elif cls is types.UnionType:
            self._visit_items("union", value.__args__)
        elif cls is types.ModuleType:  # It is passed on, so any of its attributes may be read.
            raise _UnknownInputError
        elif not self._visit_library_name(value):
            self._visit_instance(value)

    def _visit_library_name(self, value: Any) -> bool:
        """Identify `value` by its name, if a pure module has it under that name."""
        module = getattr(value, "__module__", None)
        name = getattr(value, "__name__", None)
        if not (isinstance(module, str) and isinstance(name, str) and _is_pure(module)):
            return False
        if getattr(sys.modules.get(module), name, None) is not value:
            return False
        if name in _IMPURE_FUNCTIONS:
            raise _UnknownInputError
        self.tokens.append((module, name))
        return True

    def _visit_array(self, value: Any) -> None:
        if isinstance(value, jax.core.Tracer) or value.dtype == object:
            raise _UnknownInputError
        self._array_bytes += value.nbytes
        if self._array_bytes > _MAX_ARRAY_BYTES:
            raise _UnknownInputError
        (array,) = flatten_arrays(value)
        content = hashlib.sha256(np.asarray(array).tobytes()).digest()
        is_weak = getattr(value, "weak_type", False)
        self.tokens.append((type(value).__name__, str(value.dtype), value.shape, is_weak, content))

    def _visit_class(self, cls: type) -> None:
        if self._visit_library_name(cls):
            return
        is_extension = cls.__flags__ & _IMMUTABLE_TYPE_FLAG or any(
            type(value) is types.MethodDescriptorType and value.__objclass__ is cls
            for value in vars(cls).values()
        )
        if is_extension and _is_pure(cls.__module__):
            self.tokens.append((cls.__module__, cls.__qualname__))
        elif is_extension or _is_impure(cls.__module__):
            raise _UnknownInputError
        else:
            self.namespaces[id(cls)] = vars(cls)
            attributes = [item for item in vars(cls).items() if item[0] not in _IGNORED_ATTRIBUTES]
            self._visit_items("class", (cls.__qualname__, type(cls), cls.__bases__, *attributes))

    def _visit_instance(self, value: Any) -> None:
        wrapped = getattr(value, "__wrapped__", None)
        if isinstance(value, jax.stages.Wrapped) and wrapped:  # `jax.jit`
            self._visit_items("jit", [wrapped])
            return
        if hasattr(value, "cache_clear") and _is_traced_package(wrapped.__module__):
            self._visit_items("cache", [wrapped])
            return
        if type(value) is contextlib._GeneratorContextManager:  # As a decorator, it is recreated.
            self._visit_items("context", [item for item in vars(value).items() if item[0] != "gen"])
            return
        self.visit(type(value))
        try:
            # A class may hide attributes from `pickle`, and only `pickle` sees a built-in's data.
            attributes = getattr(value, "__dict__", None)
            reduced = value.__reduce_ex__(4)
        except Exception as error:
            raise _UnknownInputError from error
        if isinstance(reduced, str):
            if not isinstance(value, np.ufunc):
                raise _UnknownInputError
            reduced = (reduced,)
        items = [list(iterator or ()) for iterator in reduced[3:5]]
        self._visit_items("instance", (attributes, *reduced[:3], *items))

    def _visit_function(self, function: types.FunctionType) -> None:
        # `functools.wraps` replaces `__module__`, but not the globals.
        module = function.__globals__.get("__name__") or ""
        code = function.__code__
        is_library = _is_pure(module)
        # Python generates a named tuple's constructor in a namespace of its own.
        self.has_user_code |= not (is_library or module.startswith(("ubjax.", "namedtuple_")))
        if is_library and self._visit_library_name(function):
            return
        cells = [_read_cell(cell) for cell in function.__closure__ or ()]
        if is_library:  # It may have imported a module of its own library.
            cells = [cell for cell in cells if type(cell) is not types.ModuleType]
        defaults = function.__defaults__, function.__kwdefaults__
        self._visit_items("function", (*cells, *defaults, vars(function) or None))
        if is_library:
            self.tokens.append((module, code.co_qualname, code.co_firstlineno))
        elif _is_traced_package(module):
            self.tokens.append((module, code.co_qualname, code.co_firstlineno))
            self.namespaces[id(function.__globals__)] = function.__globals__
            self._visit_items("globals", _list_package_globals(function))
        elif _is_impure(module):
            raise _UnknownInputError
        else:
            self._visit_items("globals", (code, *_list_user_globals(function)))


@functools.cache
def _is_pure(module: str) -> bool:
    return f"{module}.".startswith(_PURE_MODULES) and not _is_impure(module)


def _is_impure(module: str) -> bool:
    is_host_code = module.startswith("ubjax.") and not _is_traced_package(module)
    return f"{module}.".startswith(_IMPURE_MODULES) or (
        is_host_code and not module.startswith("ubjax.compiler.")
    )


@functools.cache
def _is_traced_package(module: str) -> bool:
    return f"{module}.".startswith(_TRACED_PACKAGES)


def _is_package_definition(value: Any) -> bool:
    """Whether it is a class or a function that one of ubjax's traced modules has under its name."""
    return (
        isinstance(value, type | types.FunctionType)
        and _is_traced_package(value.__module__)
        and getattr(sys.modules.get(value.__module__), value.__name__, None) is value
    )


def _get_node_data(structure: Any) -> Any:
    """Omits a built-in table's `reading` and `encoder`, which are host code that no round reads."""
    match node := structure.node_data():
        case cls, tuple(fields) if _is_traced_package(cls.__module__):
            return cls, [x for x in fields if not type(x).__module__.startswith("ubjax.data.")]
    return node


def _read_cell(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable is not assigned yet.
        raise _UnknownInputError from None


def _list_package_globals(function: types.FunctionType) -> list[Any]:
    """The constants and the traced code that a function of ubjax's names, also as attributes."""
    names = _list_names(function.__code__)
    namespaces = [function.__globals__]
    values = []
    for namespace in namespaces:
        for value in (namespace[name] for name in names if name in namespace):
            if type(value) is types.ModuleType:
                if _is_traced_package(value.__name__) and namespace is function.__globals__:
                    namespaces.append(vars(value))
            elif not (callable(value) and _is_impure(getattr(value, "__module__", ""))):
                values.append(value)
    return values


@functools.lru_cache(maxsize=8192)
def _list_names(code: types.CodeType) -> tuple[str, ...]:
    nested = (name for inner in _list_nested_code(code) for name in _list_names(inner))
    return tuple(dict.fromkeys((*code.co_names, *nested)))


def _list_nested_code(code: types.CodeType) -> list[types.CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]


def _list_user_globals(function: types.FunctionType) -> Iterable[Any]:
    """The value of each global that the function reads. Of a module, that of the attribute."""
    for name, *attributes in _list_global_reads(function.__code__):
        namespace = function.__globals__ if name in function.__globals__ else vars(builtins)
        if name not in namespace:
            raise _UnknownInputError
        value = namespace[name]
        for attribute in attributes:
            if type(value) is not types.ModuleType:
                break
            if _is_impure(value.__name__) or not hasattr(value, attribute):
                raise _UnknownInputError
            value = getattr(value, attribute)
        yield value


@functools.lru_cache(maxsize=1024)
def _list_global_reads(code: types.CodeType) -> tuple[list[str], ...]:
    """Each read of a global as its name, followed by those of the attributes taken from it."""
    reads: list[list[str]] = []
    is_in_chain = False
    for instruction in dis.get_instructions(code):
        name = instruction.opname
        if name in _IMPURE_INSTRUCTIONS or not _IMPURE_ATTRIBUTES.isdisjoint(code.co_names):
            raise _UnknownInputError
        if name in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
            reads.append([instruction.argval])
            is_in_chain = True
        elif name == "LOAD_ATTR" and is_in_chain:
            reads[-1].append(instruction.argval)
        elif name != "EXTENDED_ARG":
            is_in_chain = False
    nested = (read for inner in _list_nested_code(code) for read in _list_global_reads(inner))
    return *reads, *nested

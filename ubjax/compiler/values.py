"""Scalar and vector values of LLVM IR, with Python's operators.

An operator emits one instruction, with LLVM's semantics: an integer division by zero, or a shift by
the type's width, is undefined. `rules.elementwise` adds the guards that JAX's semantics need.
"""

import functools
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from ubjax.compiler.builder import Builder

BOOL, INT32 = np.dtype(bool), np.dtype(np.int32)


@functools.cache
def format_type(dtype: np.dtype, width: int = 1) -> str:
    """The LLVM type of `width` elements."""
    if dtype.kind == "f":
        element = {4: "float", 8: "double"}[dtype.itemsize]
    else:
        element = "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"
    return element if width == 1 else f"<{width} x {element}>"


def _arithmetic(floating: str, signed: str, unsigned: str, *, reflected: bool = False) -> Any:
    def apply(self: Value, other: Operand) -> Value:
        opcode = {"f": floating, "i": signed}.get(self.dtype.kind, unsigned)
        operands = (other, self) if reflected else (self, other)
        return self.builder.emit_binary(opcode, *operands)

    return apply


def _comparison(floating: str, signed: str, unsigned: str) -> Any:
    return _arithmetic(f"fcmp {floating}", f"icmp {signed}", f"icmp {unsigned}")


class Value:
    """An SSA value or a constant. A scalar operand is broadcast to the width of a vector one."""

    __array_ufunc__ = None  # A NumPy scalar on the left defers to the reflected operator.
    is_constant = False
    is_dynamic_index = False  # Set on an index that is computed from data, not a loop counter.

    def __init__(self, builder: "Builder", dtype: np.dtype, width: int, text: str) -> None:
        self.builder = builder
        self.dtype = dtype
        self.width = width
        self.text = text

    @property
    def type(self) -> str:
        return format_type(self.dtype, self.width)

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    def __bool__(self) -> bool:
        raise TypeError("A Value is not known at compile time: use where() in place of `if`.")

    __add__ = __radd__ = _arithmetic("fadd", "add", "add")
    __sub__ = _arithmetic("fsub", "sub", "sub")
    __rsub__ = _arithmetic("fsub", "sub", "sub", reflected=True)
    __mul__ = __rmul__ = _arithmetic("fmul", "mul", "mul")
    __truediv__ = _arithmetic("fdiv", "sdiv", "udiv")
    __rtruediv__ = _arithmetic("fdiv", "sdiv", "udiv", reflected=True)
    __mod__ = _arithmetic("frem", "srem", "urem")
    __and__ = __rand__ = _arithmetic("and", "and", "and")
    __or__ = __ror__ = _arithmetic("or", "or", "or")
    __xor__ = __rxor__ = _arithmetic("xor", "xor", "xor")
    __lshift__ = _arithmetic("shl", "shl", "shl")
    __rshift__ = _arithmetic("ashr", "ashr", "lshr")
    __eq__ = _comparison("oeq", "eq", "eq")
    __ne__ = _comparison("une", "ne", "ne")
    __lt__ = _comparison("olt", "slt", "ult")
    __le__ = _comparison("ole", "sle", "ule")
    __gt__ = _comparison("ogt", "sgt", "ugt")
    __ge__ = _comparison("oge", "sge", "uge")

    def __invert__(self) -> Value:
        return self ^ -1

    def __neg__(self) -> Value:
        if self.dtype.kind != "f":
            return 0 - self
        return self.builder.emit(self.dtype, self.width, f"fneg {self}")

    def __abs__(self) -> Value:
        return call_intrinsic("fabs", self) if self.dtype.kind == "f" else maximum(self, -self)

    def astype(self, dtype: Any) -> Value:
        """A numeric conversion. From a float to an integer, the value must be in range."""
        source, target = self.dtype, np.dtype(dtype)
        is_wider = source == BOOL or target.itemsize > source.itemsize
        if format_type(source) == format_type(target):
            return self.view(target)
        if target == BOOL:
            return self != 0
        if source.kind == target.kind == "f":
            opcode = "fpext" if is_wider else "fptrunc"
        elif source.kind == "f":
            opcode = "fptosi" if target.kind == "i" else "fptoui"
        elif target.kind == "f":
            opcode = "sitofp" if source.kind == "i" else "uitofp"
        else:
            opcode = ("sext" if source.kind == "i" else "zext") if is_wider else "trunc"
        return self.builder.emit_cast(opcode, self, target)

    def view(self, dtype: Any) -> Value:
        """The same bits as another type of the same size."""
        target = np.dtype(dtype)
        if target == self.dtype:
            return self
        if format_type(target) == format_type(self.dtype) and not self.is_constant:
            return Value(self.builder, target, self.width, self.text)
        return self.builder.emit_cast("bitcast", self, target)


class Constant(Value):
    """A scalar that is known at compile time, or a vector of copies of one."""

    is_constant = True


class Ramp(Value):
    """The index vector base, base + 1, ..., which addresses contiguous memory."""

    def __init__(self, builder: "Builder", base: Index, width: int) -> None:
        self.builder = builder
        self.dtype = INT32
        self.width = width
        self.base = base

    @property
    def text(self) -> str:  # type: ignore[override]
        steps = ", ".join(f"i32 {step}" for step in range(self.width))
        return (Value(self.builder, INT32, self.width, f"<{steps}>") + self.base).text


type Operand = Value | float | np.generic
type Index = Value | int


def add_indices(left: Index, right: Index) -> Index:
    """left + right. Compile-time integers are folded, and a `Ramp` plus a scalar is a `Ramp`."""
    if isinstance(left, int) or isinstance(right, Ramp):
        left, right = right, left
    if isinstance(left, int):
        return left + right
    if isinstance(right, int) and right == 0:
        return left
    if isinstance(left, Ramp) and get_width(right) == 1:
        return Ramp(left.builder, add_indices(left.base, right), left.width)
    return left.builder.emit_binary("add nsw", left, right)


def scale_index(index: Index, factor: int) -> Index:
    if isinstance(index, int):
        return index * factor
    if factor in (0, 1):
        return index if factor else 0
    return index.builder.emit_binary("mul nsw", index, factor)


def get_width(operand: Operand) -> int:
    return operand.width if isinstance(operand, Value) else 1


def get_builder(*operands: Operand) -> "Builder":
    return next(operand.builder for operand in operands if isinstance(operand, Value))


def where(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    """At least one of the two alternatives must be a `Value`, which gives the type."""
    builder = condition.builder
    if_true, if_false = builder.unify(if_true, if_false, width=condition.width)
    if condition.is_constant:
        return if_true if "true" in condition.text else if_false
    instruction = f"select {condition}, {if_true}, {if_false}"
    return builder.emit(if_true.dtype, if_true.width, instruction)


def call_intrinsic(name: str, *operands: Operand, flags: str = "") -> Value:
    """`llvm.<name>` on operands of one type, which is also the result's. `flags` are appended."""
    builder = get_builder(*operands)
    values = builder.unify(*operands)
    first = values[0]
    arguments = [*map(str, values), *filter(None, [flags])]
    return builder.emit_call(name, first.dtype, first.width, arguments)


def multiply_add(left: Operand, right: Operand, addend: Operand) -> Value:
    """left * right + addend, with one rounding.

    No other operations are fused, so a result does not depend on how LLVM optimises the code.
    """
    return call_intrinsic("fma", left, right, addend)


def maximum(left: Value, right: Operand) -> Value:
    """The greater operand; NaN if either is NaN."""
    if left.dtype.kind == "f":
        return _choose_float(operator.gt, left, right)
    return call_intrinsic("smax" if left.dtype.kind == "i" else "umax", left, right)


def minimum(left: Value, right: Operand) -> Value:
    """The lesser operand; NaN if either is NaN."""
    if left.dtype.kind == "f":
        return _choose_float(operator.lt, left, right)
    return call_intrinsic("smin" if left.dtype.kind == "i" else "umin", left, right)


def _choose_float(is_preferred: Any, left: Value, right: Operand) -> Value:
    """The comparison and selection are one x86 instruction, which keeps only a NaN in `left`."""
    chosen = where(is_preferred(right, left), right, left)
    if not isinstance(right, Value):
        return chosen
    bits = np.dtype(f"i{left.dtype.itemsize}")
    nan_mask = left.builder.emit_cast("sext", right != right, bits)
    return (chosen.view(bits) | nan_mask).view(left.dtype)

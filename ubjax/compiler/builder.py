"""Writes the body of one LLVM function as text, with common subexpressions shared.

`llvmlite.ir` builds an object for every instruction and has no vector addressing, so the text is
written directly, and parsed by `llvmlite.binding`.
"""

import contextlib
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from ubjax.compiler.values import (
    BOOL,
    INT32,
    Constant,
    Index,
    Operand,
    Value,
    format_type,
    get_width,
)

BARRIER = "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)"


class Builder:
    """One function under construction.

    Attributes:
        allocations: the instructions of the entry block.
        lines: all other instructions and labels.
        declarations: of the global constants and functions that the module defines, by name.
        memo: values that dominate the current block, by their instruction or any other key.
    """

    def __init__(self) -> None:
        self.allocations: list[str] = []
        self.lines: list[str] = ["start:"]
        self.declarations: dict[str, str] = {}
        self.memo: dict[Hashable, Value] = {}
        self._label = "start"
        self._counter = itertools.count()

    def make_name(self) -> str:
        return f"v{next(self._counter)}"

    def make_constant(self, number: Any, dtype: Any) -> Value:
        dtype = np.dtype(dtype)
        if dtype == BOOL:
            text = "true" if number else "false"
        elif dtype.kind == "f":
            bits = dtype.type(number).view(f"i{dtype.itemsize}")
            text = f"bitcast ({format_type(bits.dtype)} {bits} to {format_type(dtype)})"
        else:
            sign_bit = 1 << 8 * dtype.itemsize - 1
            text = str((int(number) + sign_bit) % (2 * sign_bit) - sign_bit)
        return Constant(self, dtype, 1, text)

    def to_value(self, operand: Operand, dtype: Any = INT32) -> Value:
        return operand if isinstance(operand, Value) else self.make_constant(operand, dtype)

    def broadcast(self, value: Value, width: int) -> Value:
        if value.width == width:
            return value
        if value.is_constant:
            return Constant(self, value.dtype, width, f"splat ({value})")
        vector_type = format_type(value.dtype, width)
        first = self.emit(value.dtype, width, f"insertelement {vector_type} poison, {value}, i32 0")
        return self.emit_shuffle(first, [0] * width)

    def unify(self, *operands: Operand, width: int = 1) -> list[Value]:
        """The operands with one width, of at least `width`. Numbers take the type of a `Value`."""
        dtype = next(operand.dtype for operand in operands if isinstance(operand, Value))
        width = max(width, *map(get_width, operands))
        return [self.broadcast(self.to_value(operand, dtype), width) for operand in operands]

    def emit_effect(self, dtype: np.dtype, width: int, instruction: str) -> Value:
        """An instruction that cannot be shared, such as a load."""
        name = f"%{self.make_name()}"
        self.lines.append(f"{name} = {instruction}")
        return Value(self, dtype, width, name)

    def emit(self, dtype: np.dtype, width: int, instruction: str) -> Value:
        """A pure instruction."""
        key = instruction, dtype
        if key not in self.memo:
            self.memo[key] = self.emit_effect(dtype, width, instruction)
        return self.memo[key]

    def emit_binary(self, opcode: str, left: Operand, right: Operand) -> Value:
        left, right = self.unify(left, right)
        dtype = BOOL if "cmp" in opcode else left.dtype
        return self.emit(dtype, left.width, f"{opcode} {left}, {right.text}")

    def emit_cast(self, opcode: str, value: Value, dtype: np.dtype) -> Value:
        target = format_type(dtype, value.width)
        return self.emit(dtype, value.width, f"{opcode} {value} to {target}")

    def emit_shuffle(
        self, vector: Value, indices: Sequence[Index], second: Value | None = None
    ) -> Value:
        """The elements at `indices`, of `vector` followed by `second`.

        Only a single index may be a run-time value.
        """
        if len(indices) == 1:
            index = self.to_value(indices[0])
            return self.emit(vector.dtype, 1, f"extractelement {vector}, {index}")
        mask = f"<{len(indices)} x i32> <{', '.join(f'i32 {index}' for index in indices)}>"
        instruction = f"shufflevector {vector}, {vector if second is None else second}, {mask}"
        return self.emit(vector.dtype, len(indices), instruction)

    def emit_concatenation(self, values: Sequence[Value]) -> Value:
        """One vector of all the elements of `values`, which have equal widths."""
        if len(values) == 1:
            return values[0]
        if values[0].width == 1:
            vector = self.broadcast(values[0], len(values))
            for index, value in enumerate(values[1:], 1):
                instruction = f"insertelement {vector}, {value}, i32 {index}"
                vector = self.emit(vector.dtype, vector.width, instruction)
            return vector
        half = -(-len(values) // 2)  # The halves overlap if the count is odd.
        first, second = map(self.emit_concatenation, (values[:half], values[-half:]))
        overlap = values[0].width * (len(values) % 2)
        indices = [*range(first.width - overlap), *range(first.width, 2 * first.width)]
        return self.emit_shuffle(first, indices, second)

    def emit_call(self, name: str, dtype: np.dtype, width: int, arguments: list[str]) -> Value:
        """A pure intrinsic. LLVM's parser declares it, and derives its type suffix."""
        instruction = f"call {format_type(dtype, width)} @llvm.{name}({', '.join(arguments)})"
        return self.emit(dtype, width, instruction)

    def emit_any(self, flags: Value) -> Value:
        if flags.width == 1:
            return flags
        return self.emit_call("vector.reduce.or", BOOL, 1, [str(flags)])

    def read_register(self, name: str) -> Value:
        """A special register of PTX, such as "tid.x"."""
        return self.emit_call(f"nvvm.read.ptx.sreg.{name}", INT32, 1, [])

    def emit_barrier(self) -> None:
        """Waits for all threads of the GPU block, and makes their stores visible."""
        if self.lines[-1] != BARRIER:
            self.lines.append(BARRIER)

    def _start_block(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self._label = label

    @contextlib.contextmanager
    def _scope(self) -> Iterator[None]:
        """Forgets the values that are emitted inside, as they do not dominate what follows."""
        outer_size = len(self.memo)
        yield
        while len(self.memo) > outer_size:
            self.memo.popitem()

    @contextlib.contextmanager
    def emit_if(self, condition: Value) -> Iterator[None]:
        body, end = self.make_name(), self.make_name()
        self.lines.append(f"br {condition}, label %{body}, label %{end}")
        self._start_block(body)
        with self._scope():
            yield
        self.lines.append(f"br label %{end}")
        self._start_block(end)

    @contextlib.contextmanager
    def emit_loop(self) -> Iterator[Callable[[Value], None]]:
        """An endless loop. It yields a function that emits `if not condition: break`."""
        header, end = self.make_name(), self.make_name()

        def break_unless(condition: Value) -> None:
            body = self.make_name()
            self.lines.append(f"br {condition}, label %{body}, label %{end}")
            self._start_block(body)

        self.lines.append(f"br label %{header}")
        self._start_block(header)
        with self._scope():
            yield break_unless
        self.lines.append(f"br label %{header}")
        self._start_block(end)

    def emit_counted_loop(
        self,
        count: int,
        body: Callable[[Value, Any], Any],
        initial: Any = None,
        start: Index = 0,
        step: Index = 1,
    ) -> Any:
        """`carry = body(counter, carry)` for each counter in a non-empty range up to `count`.

        The carry is a pytree of values.
        """
        before, header, end = self._label, self.make_name(), self.make_name()
        self.lines.append(f"br label %{header}")
        self._start_block(header)
        phi_index = len(self.lines)
        self.lines.append("")  # The phi nodes, which name values that do not exist yet.
        firsts, structure = jax.tree.flatten((self.to_value(start), initial))
        phis = [Value(self, first.dtype, first.width, f"%{self.make_name()}") for first in firsts]
        counter, carry = jax.tree.unflatten(structure, phis)
        with self._scope():
            result = body(counter, carry)
            next_counter = self.emit_binary("add nuw nsw", counter, step)
            self.lines.append(f"br {next_counter < count}, label %{header}, label %{end}")
        lasts = jax.tree.leaves((next_counter, result))
        self.lines[phi_index] = "\n".join(
            f"{phi.text} = phi {phi.type} [{first.text}, %{before}], [{last.text}, %{self._label}]"
            for phi, first, last in zip(phis, firsts, lasts, strict=True)
        )
        self._start_block(end)
        return result

"""Branches and loops for rare arguments. No lane's result depends on another lane."""

from collections.abc import Callable, Sequence

from ubjax.compiler.values import Value, where


class Variable:
    """A mutable value on the stack, which LLVM promotes to a register."""

    def __init__(self, initial: Value) -> None:
        self._initial = initial
        self._pointer = f"%{initial.builder.make_name()}"
        initial.builder.allocations.append(f"{self._pointer} = alloca {initial.type}")
        self.store(initial)

    def store(self, value: Value) -> None:
        value.builder.lines.append(f"store {value}, ptr {self._pointer}")

    def load(self) -> Value:
        initial = self._initial
        instruction = f"load {initial.type}, ptr {self._pointer}"
        return initial.builder.emit_effect(initial.dtype, initial.width, instruction)


def replace_where(
    condition: Value, values: Sequence[Value], compute: Callable[[], Sequence[Value]]
) -> list[Value]:
    """`compute()` where `condition` is true, else `values`. Skips it if every lane is false."""
    builder = condition.builder
    variables = [Variable(value) for value in values]
    with builder.emit_if(builder.emit_any(condition)):
        for variable, value, replacement in zip(variables, values, compute(), strict=True):
            variable.store(where(condition, replacement, value))
    return [variable.load() for variable in variables]

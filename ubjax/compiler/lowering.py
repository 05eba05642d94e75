"""Lowers a graph to the LLVM function `@run_seeds`, which updates one group of seeds.

Its arguments are a pointer to scratch memory, and then one to each shared array, to each array of
`constants`, and to the first seed's part of each state array.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from ubjax.compiler.arrays import Array
from ubjax.compiler.buffers import get_storage_dtype
from ubjax.compiler.emitter import Emitter, Scope, combine_masks
from ubjax.compiler.graph import Block, Node, UnsupportedError, Variable, select_parameters
from ubjax.compiler.materialization import (
    assign,
    make_writable,
    materialize,
    materialize_costly,
    materialize_shared,
)
from ubjax.compiler.passes import is_divergent, walk_nodes
from ubjax.compiler.prefetch import plan_prefetches
from ubjax.compiler.prefetch_buffers import PrefetchBuffers
from ubjax.compiler.rules import ELEMENTWISE_RULES, RULES, apply_elementwise, rows
from ubjax.compiler.schedule import Schedule, find_staged_arguments
from ubjax.compiler.values import Value, format_type

_DTYPES = {np.dtype(code) for code in "?bBhHiIqQfd"}
MAX_ELEMENTS = 2**31 - 1  # Offsets are 32-bit.
_MAX_EMBEDDED_SIZE = 256
_MAX_FUSION_DEPTH = 100  # Reading a lazy array recurses, and Python limits that.


@dataclasses.dataclass(frozen=True)
class Function:
    """A lowered graph.

    Attributes:
        text: LLVM IR, without the attribute group #0, which a target defines.
        constants: those too large to be written in `text`.
    """

    text: str
    constants: list[np.ndarray]
    scratch_bytes: int


def check_supported(graph: Block) -> None:
    """Raises UnsupportedError, with the line of the user's code, unless all nodes have rules."""
    for node in walk_nodes(graph):
        rule = RULES.get(node.name) or ELEMENTWISE_RULES.get(node.name)
        has_rule = rule and select_parameters(rule, node.parameters) is not None
        if not (node.blocks or has_rule) or not all(map(_is_supported, node.inputs + node.outputs)):
            raise node.make_error()
    if unsupported := [argument for argument in graph.arguments if not _is_supported(argument)]:
        raise UnsupportedError(
            f"The llvm back end does not support a field or state of type {unsupported[0].dtype}"
            f'{list(unsupported[0].shape)}. Use backend="auto" or backend="xla".'
        )


def _is_supported(variable: Variable) -> bool:
    return variable.dtype in _DTYPES and variable.size <= MAX_ELEMENTS


def lower_graph(graph: Block, shared_count: int, schedule: Schedule) -> Function:
    declarations: dict[str, str] = {}
    function = _Lowering(schedule, "run_seeds", declarations).lower_function(graph, shared_count)
    return dataclasses.replace(function, text="\n".join([*declarations.values(), function.text]))


class _Lowering:
    """Lowers one function. All functions of a module share `declarations`, as names are global."""

    def __init__(self, schedule: Schedule, name: str, declarations: dict[str, str]) -> None:
        self._name = name
        self._emitter = Emitter(schedule)
        self._builder = self._emitter.builder
        self._builder.declarations = declarations
        self._constants: dict[Variable, Array] = {}
        self._constant_arguments: list[np.ndarray] = []
        self._prefetches: dict[Node, PrefetchBuffers] = {}

    def lower_function(self, graph: Block, shared_count: int) -> Function:
        emitter, builder = self._emitter, self._builder
        shared = [
            self._emitter.wrap_pointer(f"%shared{index}", variable)
            for index, variable in enumerate(graph.arguments[:shared_count])
        ]
        external = [
            self._emitter.wrap_pointer(f"%state{index}", variable)
            for index, variable in enumerate(graph.arguments[shared_count:])
        ]
        staged_arguments = find_staged_arguments(graph)
        variables = dict(zip(external, graph.arguments[shared_count:], strict=True))
        staged = {a: emitter.allocate(a) for a in external if variables[a] in staged_arguments}
        state = [staged.get(array, array) for array in external]
        operands = {*graph.results, *(v for n in graph.nodes for v in n.inputs + n.captured)}
        inputs = [array for array in staged if variables[array] in operands]
        self._copy_state([staged[array] for array in inputs], inputs)
        self._lower_body(graph, shared, state, {}, None)
        self._copy_state(list(staged), [dataclasses.replace(a) for a in staged.values()])

        counts = {"shared": len(shared), "constant": len(self._constant_arguments)}
        names = [f"{kind}{n}" for kind, count in counts.items() for n in range(count)]
        # With `noalias`, LLVM would move accesses across a barrier.
        mutable = "ptr" if emitter.schedule.is_cooperative else "ptr noalias"
        parameters = [
            f"{mutable} %scratch",
            *(f"ptr noalias readonly %{name}" for name in names),
            *(f"{mutable} %state{index}" for index in range(len(external))),
        ]
        lines = [
            f"define internal void @{self._name}({', '.join(parameters)}) #0 {{",
            *builder.allocations,
            "br label %start",
            *builder.lines,
            "ret void\n}\n",
        ]
        return Function("\n".join(lines), self._constant_arguments, emitter.allocator.scratch_bytes)

    def _copy_state(self, targets: list[Array], sources: list[Array]) -> None:
        """Between the arguments and their temporaries, in either direction."""
        emitter = self._emitter
        remaining = dict(zip(targets, sources, strict=True))
        for target in targets:
            if (
                emitter.has_lanes
                and target.size >= emitter.schedule.min_transposed_size
                and target.dtype.itemsize == 4
            ):
                rows.copy_rows(emitter, target, remaining.pop(target))
        emitter.emit_lane_loop(lambda: assign(emitter, list(remaining), list(remaining.values())))

    def _get_constant(self, variable: Variable) -> Array:
        constant = variable.constant
        assert constant is not None
        if constant.size and constant.tobytes() == constant.flat[0].tobytes() * constant.size:
            value = self._builder.make_constant(constant.flat[0], constant.dtype)
            return self._emitter.make_lazy(variable, lambda _: value, ())
        if variable not in self._constants:
            self._constants[variable] = self._emitter.wrap_pointer(
                self._define_constant(constant), variable
            )
        return self._constants[variable]

    def _define_constant(self, constant: np.ndarray) -> str:
        if constant.size > _MAX_EMBEDDED_SIZE:
            self._constant_arguments.append(constant)
            return f"%constant{len(self._constant_arguments) - 1}"
        name = f"@{self._name}.{self._builder.make_name()}"
        dtype = get_storage_dtype(constant.dtype)
        items = ", ".join(str(self._builder.make_constant(item, dtype)) for item in constant.flat)
        array_type = f"[{constant.size} x {format_type(dtype)}]"
        self._builder.declarations[name] = f"{name} = private constant {array_type} [{items}]"
        return name

    def _lower_block(self, block: Block, scope: Scope) -> list[Array]:
        """Emits the nodes. `scope.arrays` starts with all that the block reads."""
        last_uses: dict[Variable, Node | None] = {
            v: node for node in block.nodes for v in node.inputs + node.captured
        }
        last_uses |= dict.fromkeys(block.results)

        def get_array(variable: Variable) -> Array:
            is_constant = variable.constant is not None
            return self._get_constant(variable) if is_constant else scope.arrays[variable]

        scope.arrays = {v: array for v, array in scope.arrays.items() if v in last_uses}
        for node in block.nodes:
            operands = node.inputs + node.captured
            scope.inputs = list(map(get_array, operands))
            scope.temporaries = []
            for variable in operands:
                if last_uses[variable] is node:
                    scope.arrays.pop(variable, None)
            for variable, array in zip(
                node.outputs, self._lower_node(node, scope.inputs), strict=True
            ):
                if variable in last_uses:
                    scope.arrays[variable] = array
        scope.inputs = list(map(get_array, block.results))
        return scope.inputs

    def _lower_node(self, node: Node, inputs: list[Array]) -> Sequence[Array]:
        if node.blocks:
            return self._lower_loop(node, inputs[: len(node.inputs)], inputs[len(node.inputs) :])
        (output,) = node.outputs
        if not output.size:
            return [Array(output.shape, output.dtype, output.is_varying)]
        if deep := [array for array in inputs if array.depth > _MAX_FUSION_DEPTH]:
            materialize_shared(self._emitter, deep)
            materialize(self._emitter, deep)
        if node.name not in RULES or (node.name in ELEMENTWISE_RULES and _keeps_shape(node)):
            return [apply_elementwise(self._emitter, node, inputs)]
        materialize_shared(self._emitter, inputs)
        rule = RULES[node.name]
        return [rule(self._emitter, output, *inputs, **select_parameters(rule, node.parameters))]

    def _lower_loop(self, node: Node, initial: list[Array], captured: list[Array]) -> list[Array]:
        """A `while`. If lanes disagree, it runs until all are done, with the others masked."""
        emitter = self._emitter
        condition, body = node.blocks
        materialize_shared(emitter, initial + captured)
        materialize_costly(emitter, captured)
        carries: list[Array] = []
        for index, (array, variable) in enumerate(zip(initial, body.arguments, strict=True)):
            others = initial[index + 1 :] + captured
            carries.append(make_writable(emitter, array, variable, others))
        outer = dict(zip(node.captured, captured, strict=True))
        is_outermost = len(emitter.scopes) == 2  # The first scope is outside the graph.
        if is_outermost and emitter.schedule.prefetch:
            self._set_up_prefetches(node, outer, emitter.schedule.prefetch)

        with self._builder.emit_loop() as break_unless:
            with emitter.enter_scope(emitter.mask) as scope:
                scope.arrays = outer | self._bind_arguments(condition, carries)
                flag = emitter.read(self._lower_block(condition, scope)[0])
            mask = emitter.mask
            if emitter.has_lanes and is_divergent(node):
                flag = self._builder.broadcast(flag, emitter.schedule.lane_count)
                mask = flag = combine_masks(flag, mask)  # type: ignore[assignment]
            break_unless(self._builder.emit_any(flag))
            if buffers := self._prefetches.get(node):
                body, outer = buffers.prefetch.body, outer | buffers.read_outputs(carries)
            self._lower_body(body, [], carries, outer, mask)
        return list(map(emitter.snapshot, carries))

    def _set_up_prefetches(
        self, loop: Node, invariants: dict[Variable, Array], schedule: Schedule
    ) -> None:
        """The buffers outlive the inner loops, which may run a single round at a time."""
        for node, prefetch in plan_prefetches(loop, set(invariants)):
            name = f"prefetch.{self._builder.make_name()}"
            shared = [invariants[variable] for variable in prefetch.invariants]
            lowering = _Lowering(schedule, name, self._builder.declarations)
            function = lowering.lower_function(prefetch.graph, len(shared))
            self._builder.declarations[name] = function.text
            shared += [
                self._get_constant(Variable(constant.shape, constant.dtype, constant))
                for constant in function.constants
            ]
            self._prefetches[node] = PrefetchBuffers(
                self._emitter, prefetch, name, shared, function.scratch_bytes, schedule.lane_count
            )

    def _lower_body(
        self,
        block: Block,
        shared: list[Array],
        state: list[Array],
        outer: dict[Variable, Array],
        mask: Value | None,
    ) -> None:
        """Overwrites `state` with the block's results. The block may update it in place."""
        buffers = [array.buffer for array in state if array.buffer]
        with self._emitter.enter_scope(mask) as scope:
            for buffer in buffers:
                buffer.owner = scope
            scope.arrays = outer | self._bind_arguments(block, shared + state)
            assign(self._emitter, state, self._lower_block(block, scope))
        for buffer in buffers:
            buffer.owner = self._emitter.scopes[-1]

    def _bind_arguments(self, block: Block, arrays: list[Array]) -> dict[Variable, Array]:
        return dict(zip(block.arguments, map(self._emitter.snapshot, arrays), strict=True))


def _keeps_shape(node: Node) -> bool:
    return node.inputs[0].shape == node.outputs[0].shape

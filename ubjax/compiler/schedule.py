"""How seeds and array elements are mapped to vectors. A schedule changes no result."""

import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

from ubjax.compiler.graph import Block, Node, Variable
from ubjax.compiler.passes import (
    get_branch_probability,
    is_branch,
    is_indexing,
    is_view,
    walk_nodes,
)


@dataclasses.dataclass(frozen=True)
class Schedule:
    """The parameters of the emitter.

    Attributes:
        lane_count: seeds in each vector.
        vector_width: elements of an array's last axis in each vector; 1 if there are several lanes.
        unroll_limit: a loop of at most about this many instructions in all is unrolled.
        select_limit: a dynamic index into at most this many elements selects among them.
        stack_limit: a temporary of at most this many elements is on the stack.
        max_stack_bytes: for all those together. A GPU reserves it for every thread that it can run.
        is_cooperative: whether a block of GPU threads runs each seed. The threads divide the loops
            over arrays that are not on the stack, and each of them computes everything else.
        shared_bytes: the size of the block's shared memory, for small temporaries.
        min_transposed_size: a state array this large is moved to and from lanes by transposes,
            which are faster than a loop but more code.
        prefetch: the schedule for what depends only on a loop's counter. Its lanes are iterations.
    """

    lane_count: int = 1
    vector_width: int = 1
    unroll_limit: int = 48
    select_limit: int = 0
    stack_limit: int = 16
    max_stack_bytes: int = 2**15
    is_cooperative: bool = False
    shared_bytes: int = 0
    min_transposed_size: int = 64
    prefetch: Schedule | None = None


class GraphSummary(NamedTuple):
    """All that choosing a back end and a schedule needs. The disk cache stores it as JSON.

    Attributes:
        lanes_cost, vector_cost: see `estimate_costs`.
        largest_argument, largest_loop: in elements.
    """

    lanes_cost: float
    vector_cost: float
    largest_argument: int
    largest_loop: int
    has_large_product: bool


_MAX_SELECTED_SIZE = 64
_MAX_STAGED_SIZE = 512
# Arrays of vectors outnumber the registers, so only scalars are offered one.
LANES_SCHEDULE = Schedule(
    lane_count=16, unroll_limit=64, select_limit=16, stack_limit=1, max_stack_bytes=2**17
)
VECTOR_SCHEDULE = Schedule(
    vector_width=16,
    prefetch=dataclasses.replace(LANES_SCHEDULE, lane_count=32, min_transposed_size=4),
)
THREAD_SCHEDULE = Schedule(unroll_limit=256, select_limit=16, stack_limit=_MAX_STAGED_SIZE)
BLOCK_SCHEDULE = Schedule(
    unroll_limit=64, select_limit=4, stack_limit=4, is_cooperative=True, shared_bytes=2**13
)

_REGISTER_WIDTH = 8
_MAX_CACHED_SIZE = 2048  # A few such arrays of sixteen lanes fill a second-level cache.
_MAX_PRODUCT_SIZE = 2**21


def find_staged_arguments(graph: Block) -> set[Variable]:
    """The state arrays to copy into temporaries, which are interleaved or in registers.

    An array that is large, or only ever indexed, stays in place, where its rows are contiguous.
    """
    nodes = (node for node in walk_nodes(graph) if not (node.blocks or is_indexing(node)))
    dense_types = {(v.shape, v.dtype) for node in nodes for v in node.inputs if v.is_varying}
    return {
        argument
        for argument in graph.arguments
        if argument.size <= _MAX_SELECTED_SIZE
        or (argument.size <= _MAX_STAGED_SIZE and (argument.shape, argument.dtype) in dense_types)
    }


def _walk_hot_nodes(block: Block) -> Iterator[Node]:
    return (node for node, _ in _walk_with_probabilities(block))


def _walk_with_probabilities(block: Block, probability: float = 1) -> Iterator[tuple[Node, float]]:
    """Each node and its probability of running. Only a branch on `expect` is not taken as rare."""
    for node in block.nodes:
        if not node.blocks:
            yield node, probability
        elif taken := get_branch_probability(node) if is_branch(node) else 1:
            yield from _walk_with_probabilities(node.blocks[1], probability * taken)


def _get_iteration_shape(node: Node) -> tuple[int, ...]:
    """The shape that the node's loops run over."""
    if node.name == "dot_general":
        (reduced_axes, _), _ = node.parameters["dimension_numbers"]
        left, right = node.inputs
        count = node.outputs[0].size * math.prod(left.shape[axis] for axis in reduced_axes)
        last = max(left.shape[-1:] + right.shape[-1:], default=1) or 1
        return count // last, last
    if node.name.startswith("scatter"):
        return node.inputs[2].shape
    if node.name == "dynamic_update_slice":
        return node.inputs[1].shape
    return (node.inputs if node.name.startswith("reduce") else node.outputs)[0].shape


def estimate_costs(graph: Block) -> tuple[float, float]:
    """Roughly, one seed's instructions with seeds in the lanes, and with vectorised arrays."""
    lanes_cost = vector_cost = 0.0
    unstaged = {
        (v.shape, v.dtype) for v in graph.arguments if v.is_varying and v.size > _MAX_STAGED_SIZE
    }
    for node, probability in _walk_with_probabilities(graph):
        if is_view(node) or not node.outputs[0].is_varying:
            continue
        *outer, last = [size for size in _get_iteration_shape(node) if size != 1] or [1]
        size: float = math.prod(outer) * last
        reads_unstaged = any(v.is_varying and (v.shape, v.dtype) in unstaged for v in node.inputs)
        size *= 1 - (1 - probability) ** (2 * _REGISTER_WIDTH)  # It runs if any lane needs it.
        if is_indexing(node) or reads_unstaged:
            lanes_cost += 2 * size  # Each lane has its own address: a scalar load and store.
        else:
            exceeds_cache = any(v.is_varying and v.size > _MAX_CACHED_SIZE for v in node.inputs)
            lanes_cost += size / _REGISTER_WIDTH * (2 if exceeds_cache else 1)
        vector_cost += probability * math.prod(outer) * math.ceil(last / _REGISTER_WIDTH)
    return lanes_cost, vector_cost


def summarize_graph(graph: Block) -> GraphSummary:
    return GraphSummary(
        *estimate_costs(graph),
        largest_argument=max((argument.size for argument in graph.arguments), default=0),
        largest_loop=find_largest_loop(graph),
        has_large_product=has_large_product(graph),
    )


def choose_cpu_schedule(summary: GraphSummary, seed_count: int) -> Schedule:
    lanes_cost, vector_cost = summary.lanes_cost, summary.vector_cost
    # A second register of lanes hides the latency of a round's long chains of instructions.
    lane_count = _REGISTER_WIDTH if seed_count <= _REGISTER_WIDTH else 2 * _REGISTER_WIDTH
    padded_count = seed_count + -seed_count % lane_count
    can_address = summary.largest_argument * lane_count < 2**31
    if seed_count > 1 and can_address and lanes_cost * padded_count < vector_cost * seed_count:
        return dataclasses.replace(LANES_SCHEDULE, lane_count=lane_count)
    return VECTOR_SCHEDULE


def has_large_product(graph: Block) -> bool:
    """Whether a round multiplies two matrices so large that XLA's blocked kernels are faster."""
    return any(
        node.outputs[0].size > 1
        and min(len([n for n in v.shape if n > 1]) for v in (*node.inputs, *node.outputs)) > 1
        and math.prod(_get_iteration_shape(node)) > _MAX_PRODUCT_SIZE
        for node in _walk_hot_nodes(graph)
        if node.name == "dot_general"
    )


def find_largest_loop(graph: Block) -> int:
    """The most elements that one operation of a round processes. Tables are only indexed."""
    nodes = (node for node in _walk_hot_nodes(graph) if not is_view(node))
    sizes = (math.prod(_get_iteration_shape(n)) for n in nodes if n.outputs[0].is_varying)
    return max(sizes, default=1)


def choose_gpu_schedule(summary: GraphSummary) -> Schedule:
    return THREAD_SCHEDULE if summary.largest_loop <= _MAX_STAGED_SIZE else BLOCK_SCHEDULE

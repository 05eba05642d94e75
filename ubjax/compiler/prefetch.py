"""Computes what depends only on a loop's counter for several iterations at once, in vector lanes.

Without lanes, a round's noise and contexts are long chains of scalar or short operations. They
become a second graph, whose lanes are rounds, and the loop reads its results from memory.
"""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

from ubjax.compiler.graph import Block, Node, Variable
from ubjax.compiler.passes import is_branch, is_indexing, is_view, optimize_graph

_MAX_PREFETCHED_SIZE = 32  # A longer array fills several vectors by itself.
_MIN_NODE_COUNT = 32  # Fewer operations cost less than the reads would.


class Prefetch(NamedTuple):
    """One loop's body, split in two.

    Attributes:
        counter_index: of the carry that increases by 1.
        graph: takes `invariants`, and then as its state the counter and `outputs`.
        body: the other nodes, which read `outputs` as if the loop had captured them.
    """

    counter_index: int
    invariants: list[Variable]
    outputs: list[Variable]
    graph: Block
    body: Block


def plan_prefetches(loop: Node, invariants: set[Variable]) -> Iterator[tuple[Node, Prefetch]]:
    """For `loop` and the loops inside it. No iteration of any of them changes `invariants`."""
    if not loop.blocks or is_branch(loop):
        return
    body = loop.blocks[1]
    for index, pair in enumerate(zip(body.arguments, body.results, strict=True)):
        if _is_increment(*pair) and (prefetch := _split_body(body, index, invariants)):
            yield loop, prefetch
            break
    for node in body.nodes:
        yield from plan_prefetches(node, invariants)


def _is_increment(argument: Variable, result: Variable) -> bool:
    node = result.definition
    if not (node and node.name == "add" and (argument.shape, argument.dtype) == ((), "int32")):
        return False
    return node.inputs[0] is argument and node.inputs[1].constant == 1


def _split_body(body: Block, counter_index: int, invariants: set[Variable]) -> Prefetch | None:
    counter = body.arguments[counter_index]
    known = {counter, *invariants}
    movable = []
    for node in body.nodes:
        is_small = all(0 < output.size <= _MAX_PREFETCHED_SIZE for output in node.outputs)
        is_ready = all(v in known or v.constant is not None for v in node.inputs)
        if is_small and is_ready and not (node.blocks or is_indexing(node)):
            movable.append(node)
            known.update(node.outputs)
    if len(movable) < _MIN_NODE_COUNT:
        return None

    needed = set(body.results)
    kept, outputs = [], []
    for node in reversed(body.nodes):
        if needed.isdisjoint(node.outputs) and not node.has_effects:
            continue
        stays_in_body = is_view(node) or body.results[counter_index] in node.outputs
        if known.issuperset(node.outputs) and not stays_in_body:
            outputs += node.outputs
        else:
            kept.append(node)
            needed.update(node.inputs + node.captured)
    shared = list(dict.fromkeys(v for node in movable for v in node.inputs if v in invariants))
    graph = _copy_block(Block([*shared, counter], movable, [counter, *outputs]))
    graph.arguments += [Variable(output.shape, output.dtype) for output in outputs]
    optimize_graph(graph, len(shared))
    remainder = Block(body.arguments, kept[::-1], body.results)
    return Prefetch(counter_index, shared, outputs, graph, remainder)


def _copy_block(block: Block) -> Block:
    """A copy of a block without loops, in which nothing is marked as varying."""
    copies = {v: dataclasses.replace(v, is_varying=False) for v in block.arguments}
    nodes = []
    for node in block.nodes:
        copy = dataclasses.replace(node, inputs=[copies.get(v, v) for v in node.inputs])
        copy.outputs = [Variable(v.shape, v.dtype, definition=copy) for v in node.outputs]
        copies.update(zip(node.outputs, copy.outputs, strict=True))
        nodes.append(copy)
    arguments, results = ([copies[v] for v in vs] for vs in (block.arguments, block.results))
    return Block(arguments, nodes, results)

"""Analyses and transformations of a graph."""

import itertools
from collections.abc import Iterator

from ubjax.compiler.graph import Block, Node, Variable
from ubjax.compiler.product_reuse import reuse_products

# Copying an array of up to this many elements is too cheap to reorder nodes for.
_MAX_COPIED_SIZE = 64
_VIEWS = {"broadcast_in_dim", "iota", "reshape", "slice", "squeeze", "transpose"}


def optimize_graph(graph: Block, shared_count: int) -> None:
    """Prepares a graph for lowering. Its first `shared_count` arguments are equal for all seeds."""
    for argument in graph.arguments[shared_count:]:
        argument.is_varying = True
    remove_dead_carries(graph)
    remove_dead_nodes(graph)
    reuse_products(graph)
    remove_dead_nodes(graph)
    mark_varying(graph)
    hoist_invariants(graph)
    remove_dead_nodes(graph)  # Moving nodes changes what the loops capture.
    sink_into_branches(graph)
    remove_dead_nodes(graph)
    order_reads_before_updates(graph)


def walk_nodes(block: Block) -> Iterator[Node]:
    for node in block.nodes:
        yield node
        for inner in node.blocks:
            yield from walk_nodes(inner)


def is_view(node: Node) -> bool:
    return node.name in _VIEWS


def is_indexing(node: Node) -> bool:
    return node.name.startswith(("gather", "scatter", "dynamic_"))


def is_divergent(loop: Node) -> bool:
    """Whether seeds can disagree on the number of iterations."""
    return loop.blocks[0].results[0].is_varying


def is_branch(node: Node) -> bool:
    """Whether it is a loop that clears its own condition, as `when_any` and `cond` give."""
    if not node.blocks:
        return False
    (flag,), body = node.blocks[0].results, node.blocks[1]
    cleared = dict(zip(body.arguments, body.results, strict=True)).get(flag)
    return cleared is not None and cleared.constant is not None and not cleared.constant


def get_branch_probability(branch: Node) -> float:
    """The probability that `expect` has declared for a branch; otherwise 0, as it is rare."""
    (flag,), body = branch.blocks[0].results, branch.blocks[1]
    return branch.inputs[body.arguments.index(flag)].probability


def remove_dead_carries(graph: Block) -> None:
    """Removes what a loop carries but no result depends on, such as the noise of an unused key."""
    dependencies: dict[Variable, list[Variable]] = {}
    pending = list(graph.results)
    for node in walk_nodes(graph):
        if node.has_effects:
            pending += node.inputs + node.outputs
        if not node.blocks:
            dependencies |= dict.fromkeys(node.outputs, node.inputs)
            continue
        condition, body = node.blocks
        for index, carry in enumerate(body.arguments):
            dependencies[node.outputs[index]] = [carry]
            dependencies[carry] = [node.inputs[index], body.results[index], *condition.results]
    live = set()
    while pending:
        if (variable := pending.pop()) not in live:
            live.add(variable)
            pending += dependencies.get(variable, ())
    for loop in (node for node in walk_nodes(graph) if node.blocks):
        condition, body = loop.blocks
        flags = [carry in live for carry in body.arguments]
        loop.inputs, loop.outputs, body.results, body.arguments = (
            list(itertools.compress(variables, flags))
            for variables in (loop.inputs, loop.outputs, body.results, body.arguments)
        )
        condition.arguments = body.arguments


def remove_dead_nodes(block: Block) -> list[Variable]:
    """Also sets each loop's `captured`. Returns the outer variables that the block reads."""
    live = dict.fromkeys(block.results)  # A set's order would make the IR differ between runs.
    kept = []
    for node in reversed(block.nodes):
        if node.has_effects or any(output in live for output in node.outputs):
            captured = (variable for inner in node.blocks for variable in remove_dead_nodes(inner))
            node.captured = list(dict.fromkeys(captured))
            live |= dict.fromkeys(node.inputs + node.captured)
            kept.append(node)
    block.nodes = kept[::-1]
    local = {*block.arguments, *(output for node in kept for output in node.outputs)}
    return [variable for variable in live if variable not in local]


def mark_varying(block: Block) -> None:
    """Propagates `is_varying` from the arguments. Other variables are computed once per batch."""
    for node in block.nodes:
        if node.blocks:
            _mark_loop(node)
        elif any(variable.is_varying for variable in node.inputs):
            for output in node.outputs:
                output.is_varying = True


def _mark_loop(loop: Node) -> None:
    condition, body = loop.blocks
    flags = [variable.is_varying for variable in loop.inputs]
    previous = None
    while flags != previous:
        for carry, output, flag in zip(body.arguments, loop.outputs, flags, strict=True):
            carry.is_varying = output.is_varying = flag
        mark_varying(condition)
        mark_varying(body)
        previous = flags
        flags = [
            flag or result.is_varying or is_divergent(loop)
            for flag, result in zip(flags, body.results, strict=True)
        ]


def hoist_invariants(graph: Block) -> None:
    """Moves what no iteration changes out of the loops. A divergent one is often a rare branch."""
    nodes: list[Node] = []
    available = set(graph.arguments)

    def is_invariant(node: Node) -> bool:
        operands = node.inputs + node.captured
        return all(variable in available or variable.constant is not None for variable in operands)

    def hoist_from(loop: Node) -> None:
        if not loop.blocks:
            return
        is_rare = get_branch_probability(loop) == 0 if is_branch(loop) else is_divergent(loop)
        if is_rare:
            return
        body = loop.blocks[1]
        kept = []
        for node in body.nodes:
            if not node.blocks and is_invariant(node):
                nodes.append(node)
                available.update(node.outputs)
            else:
                hoist_from(node)
                kept.append(node)
        body.nodes = kept

    for node in graph.nodes:
        hoist_from(node)
        nodes.append(node)
        available.update(node.outputs)
    graph.nodes = nodes


def sink_into_branches(block: Block) -> None:
    """Moves operations that only one branch needs, such as its noise, into that branch."""
    state_arrays = _find_state_arrays(block)
    # For each variable, the branch in which all its later readers are, or else None.
    regions: dict[Variable, Node | None] = dict.fromkeys(block.results)

    def note_reads(variables: list[Variable], region: Node | None) -> None:
        for variable in variables:
            regions[variable] = region if regions.get(variable, region) is region else None

    kept = []
    for node in reversed(block.nodes):
        # A later read of the state would prevent an update in place.
        can_move = not node.blocks and state_arrays.isdisjoint(node.inputs)
        branch = regions.get(node.outputs[0]) if can_move and len(node.outputs) == 1 else None
        if branch:
            branch.blocks[1].nodes.insert(0, node)
        else:
            kept.append(node)
        note_reads(node.inputs, branch)
        note_reads(node.captured, node if is_branch(node) else None)
    block.nodes = kept[::-1]
    for inner in (inner for node in kept for inner in node.blocks):
        sink_into_branches(inner)


def _find_state_arrays(block: Block) -> set[Variable]:
    """The non-scalar arguments and loop outputs, and the arrays that are computed from them."""
    arrays = {argument for argument in block.arguments if argument.size > 1}
    for node in block.nodes:
        if node.blocks or not arrays.isdisjoint(node.inputs):
            arrays.update(output for output in node.outputs if output.size > 1)
    return arrays


def order_reads_before_updates(block: Block) -> None:
    """Lets an update run in place even if the program reads the old array after it."""
    last_readers = {v: node for node in block.nodes for v in node.inputs + node.captured}
    for node in list(block.nodes):
        for inner in node.blocks:
            order_reads_before_updates(inner)
        is_update = node.name.startswith(("scatter", "dynamic_update_slice"))
        overwritten = node.inputs if node.blocks else node.inputs[:1] if is_update else []
        arrays = {
            v for v in overwritten if v.size > _MAX_COPIED_SIZE and last_readers[v] is not node
        }
        if arrays:
            start = block.nodes.index(node)
            block.nodes[start:] = _move_readers_first(block.nodes[start:], arrays)


def _move_readers_first(nodes: list[Node], arrays: set[Variable]) -> list[Node]:
    """Moves the readers of `arrays`, and what they need, before `nodes[0]`, unless they need it."""
    dependent = set(nodes[0].outputs)
    independent = []
    for node in nodes[1:]:
        if dependent.isdisjoint(node.inputs + node.captured):
            independent.append(node)
        else:
            dependent.update(node.outputs)
    needed: set[Variable] = set()
    moved = set()
    for node in reversed(independent):
        operands = node.inputs + node.captured
        if not (arrays.isdisjoint(operands) and needed.isdisjoint(node.outputs)):
            moved.add(node)
            needed.update(operands)
    return sorted(nodes, key=lambda node: node not in moved)

"""Dense sequences of actions and dense families of policies, in fractions and Python integers.

Each is written twice: as an enumeration, and as a formula that reaches large indices.
"""

import functools
import itertools
import math
from fractions import Fraction

import ubjax as ub


def _map_to_unit_interval(x, low, high):
    x = Fraction(float(x))
    if math.isfinite(high - low):
        return (x - Fraction(low)) / Fraction(high - low)
    if math.isfinite(low):
        return 1 - 1 / (1 + x - Fraction(low))
    if math.isfinite(high):
        return 1 / (1 + Fraction(high) - x)
    return (1 + x / (1 + abs(x))) / 2


def _map_from_unit_interval(u, low, high):
    if math.isfinite(high - low):
        return Fraction(low) + u * Fraction(high - low)
    if math.isfinite(low):
        return Fraction(low) + u / (1 - u)
    if math.isfinite(high):
        return Fraction(high) - (1 - u) / u
    return (2 * u - 1) / (1 - abs(2 * u - 1))


def _compute_midpoint(box, halves):
    """The midpoint of the cell reached by these choices of a half, cycling through the axes."""
    midpoint = []
    for axis, bounds in enumerate(zip(box.low, box.high, strict=True)):
        left, right = Fraction(0), Fraction(1)
        for is_upper in halves[axis :: box.dimension]:
            left, right = ((left + right) / 2, right) if is_upper else (left, (left + right) / 2)
        midpoint.append(float(_map_from_unit_interval((left + right) / 2, *bounds)))
    return midpoint


def generate_points(space):
    """Enumerates the dense sequence of a space."""
    if isinstance(space, ub.Finite):
        return itertools.cycle(range(space.size))
    if isinstance(space, ub.Countable):
        return itertools.count()
    paths = (path for n in itertools.count() for path in itertools.product((0, 1), repeat=n))
    return (_compute_midpoint(space, path[::-1]) for path in paths)


@functools.cache
def get_point(space, index):
    """The entry of the dense sequence with this index."""
    if isinstance(space, ub.Box):
        return _compute_midpoint(space, [int(bit) for bit in reversed(f"{index + 1:b}"[1:])])
    return index % space.size if isinstance(space, ub.Finite) else index


def build_net(box, level):
    """The midpoints of a grid with 2^(level - 1) cells a side, in the dense sequence's order."""
    paths = itertools.product((0, 1), repeat=(level - 1) * box.dimension)
    return [_compute_midpoint(box, path[::-1]) for path in paths]


def find_cell(context, depth, features):
    """The context is a vector in the box `features`, or an id where that has no dimensions."""
    if not features.dimension:
        return sum((context >> bit & 1) << (depth - 1 - bit) for bit in range(depth))
    cell = 0
    remainders = list(map(_map_to_unit_interval, context, features.low, features.high, strict=True))
    for halving in range(depth):
        axis = halving % len(remainders)
        side = int(remainders[axis] >= 0.5)
        cell = 2 * cell + side
        remainders[axis] = 2 * remainders[axis] - side
    return cell


_BLOCKS_BY_SIZE = sorted(
    (base**2**n, n, base) for n in range(6) for base in (2**i for i in range(1, 33))
)


def generate_blocks(actions):
    """Each block's depth and its number of actions."""
    if isinstance(actions, ub.Finite):
        return zip(itertools.count(), itertools.repeat(actions.size))
    return ((depth, base) for _, depth, base in _BLOCKS_BY_SIZE)


def generate_assignments(actions):
    """Each policy, as the index in the dense sequence of its action in each cell."""
    constants = set()
    for depth, base in generate_blocks(actions):
        for digits in itertools.product(range(base), repeat=2**depth):
            if digits not in constants:
                yield digits[::-1]
            if depth == 0:
                constants.add(digits)


def compute_assignment(actions, index):
    """The entry of `generate_assignments` with this index."""
    constants = 0
    for depth, base in generate_blocks(actions):
        if depth == 0:
            index += constants
            constants = base
        if index < base**2**depth:
            return tuple(index // base**cell % base for cell in range(2**depth))
        index -= base**2**depth


def evaluate_policy(index, context, actions, features):
    """The action of the dense policy with this index."""
    action_indices = compute_assignment(actions, index)
    depth = len(action_indices).bit_length() - 1
    return get_point(actions, action_indices[find_cell(context, depth, features)])

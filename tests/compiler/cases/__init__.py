"""Functions of one seed that together use every rule and decomposition."""

from tests.compiler.cases import (
    control,
    elementwise,
    indexing,
    linalg,
    random,
    reductions,
    shapes,
    sorting,
)

CASES = {
    f"{module.__name__.rpartition('.')[2]}-{name}": case
    for module in (control, elementwise, indexing, linalg, random, reductions, shapes, sorting)
    for name, case in module.CASES.items()
}

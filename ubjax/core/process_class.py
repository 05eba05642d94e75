"""The classes of context processes: Definitions 2.5 to 2.8 of the universal-learning paper."""

import enum
from typing import Any


class ProcessClass(enum.Enum):
    """The nested classes C3, C1, C2 and ALL of context processes, from smallest to largest.

    They are defined in the universal-learning paper of Blanchard, Hanneke and Jaillet.
    `process in ProcessClass.C1` tests the `process_class` that a process declares.

    Args:
        *values: a member's value, to look that member up, as with any `enum.Enum`.

    Example:
        >>> process = ub.envs.processes.IID()
        >>> process in ub.ProcessClass.C1, process in ub.ProcessClass.C3
        (True, False)
    """

    C3 = "visits only finitely many contexts"
    C1 = "spends a vanishing fraction of its rounds in any sets that decrease to the empty set"
    C2 = "visits o(T) cells of any countable partition"
    ALL = "may be any process"

    def __contains__(self, process: Any) -> bool:
        declared = getattr(process, "process_class", None)
        if declared is None and self is not ProcessClass.ALL:
            raise ValueError(
                f"{type(process).__name__} does not declare its process_class: "
                "set that attribute to a ubjax.ProcessClass"
            )
        order = list(ProcessClass)
        return order.index(declared or ProcessClass.ALL) <= order.index(self)

    def __repr__(self) -> str:
        return f"ProcessClass.{self.name}"

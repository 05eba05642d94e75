"""Parallel processing of a table's columns."""

import concurrent.futures
import os
from collections.abc import Callable, Iterable

_MIN_PARALLEL_ROWS = 40_000  # A shorter column's time is mostly Python's, which holds the GIL.
_MAX_THREADS = 8


def map_columns[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], row_count: int
) -> list[Result]:
    """Calls `function` on each item, in threads if the columns are long."""
    thread_count = min(os.process_cpu_count() or 1, _MAX_THREADS)
    if row_count < _MIN_PARALLEL_ROWS or thread_count == 1:
        return list(map(function, items))
    with concurrent.futures.ThreadPoolExecutor(thread_count) as pool:
        return list(pool.map(function, items))

"""Times ubjax, and prints the tables of docs/reference/benchmarks.md.

    python experiments/benchmark.py [PART ...] [--only TEXT] [--peers PYTHON ...] [--out DIRECTORY]
    python experiments/benchmark.py --quick

On a CPU every implementation is pinned to one core (Linux). On a GPU the JAX baselines use it too.
"""

import argparse
import os
import pathlib

# This process would otherwise take most of a GPU's memory from those that it starts.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Nothing can be cached there, so every first call compiles.
os.environ["UBJAX_CACHE_DIR"] = os.devnull

import jax
import pandas as pd
from llvmlite import binding
from speed import (
    agent,
    cores,
    data,
    environments,
    families,
    interfaces,
    learners,
    libraries,
    long_runs,
    selectors,
    sizes,
    startup,
    tables,
    wide,
)

PARTS = {
    part.__name__.removeprefix("speed."): part
    for part in (
        *(families, cores, libraries, sizes, learners, selectors, environments),
        *(interfaces, agent, startup, tables, data, long_runs, wide),
    )
}

# The rows of `--quick`, as a part and the text that their names contain.
QUICK_ROWS = [
    *(("families", text) for text in ("UCB1 by a user", "Rule, 50 hashed")),
    *(("sizes", text) for text in ("LinUCB, 10 x 16", "LinUCB, 2 x 256")),
    ("cores", "MOSS"),
    ("interfaces", "Exp3"),
    ("agent", "act"),
    ("startup", "UCB1"),
]


def get_hardware_name():
    if jax.default_backend() != "cpu":
        return jax.devices()[0].device_kind
    return f"{len(os.sched_getaffinity(0))} cores of {binding.get_host_cpu_name()}"


def measure_part(name, options):
    """Prints each row of a part as soon as it is measured, and returns them all."""
    part, rows = PARTS[name], []
    print(f"\n## {name}\n\n{part.__doc__}\n")
    print("|", " | ".join(part.COLUMNS), "|\n" + "|---" * len(part.COLUMNS) + "|")
    for row in part.measure_rows(options):
        print("|", " | ".join(row), "|", flush=True)
        rows.append(row)
    table = pd.DataFrame(rows, columns=[column.replace("`", "") for column in part.COLUMNS])
    return table.assign(Command=f"experiments/benchmark.py {name}", Hardware=get_hardware_name())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--only", default="", help="run the rows whose name contains this")
    parser.add_argument("--peers", nargs="+", default=[], help="Pythons with the other libraries")
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--quick", action="store_true", help="run a few rows of the main parts")
    modes.add_argument("--out", type=pathlib.Path, help="write speed-PART.csv in this directory")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"PART must be one of {', '.join(PARTS)}, got {unknown.pop()!r}")
    print(f"JAX {jax.__version__} on {get_hardware_name()}")
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
    selection = [(name, options.only) for name in options.parts or PARTS]
    for name, text in QUICK_ROWS if options.quick else selection:
        table = measure_part(name, argparse.Namespace(only=text, peers=options.peers))
        if options.out:
            table.to_csv(options.out / f"speed-{name.replace('_', '-')}.csv", index=False)


if __name__ == "__main__":
    main()

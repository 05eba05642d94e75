"""`ubjax run`: its options, and its exit statuses. `running.py` runs the experiment file."""

import os
import pathlib
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option, echo

from ubjax.cli import options

_PROCESS_PANEL = "Several processes"
_INTERRUPTED_STATUS = 130  # 128 + SIGINT, as in a shell


def run_experiment(
    file: Annotated[pathlib.Path, Argument(exists=True, dir_okay=False, show_default=False)],
    output_directory: Annotated[
        pathlib.Path | None,
        Option("--out", metavar="DIR", file_okay=False, help="Where to write, or resume."),
    ] = None,
    seed_count: Annotated[
        int | None, Option("--seeds", min=1, help="Overrides the file's, to add more.")
    ] = None,
    backend: options.Backend = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only estimate memory and time.")] = False,
    distributed: Annotated[
        bool,
        Option(
            "--distributed", help="Find them from Slurm or MPI.", rich_help_panel=_PROCESS_PANEL
        ),
    ] = False,
    coordinator: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="Of process 0.", rich_help_panel=_PROCESS_PANEL),
    ] = None,
    process_count: Annotated[
        int | None, Option("--processes", min=1, help="How many.", rich_help_panel=_PROCESS_PANEL)
    ] = None,
    process_index: Annotated[
        int | None,
        Option("--process", min=0, help="This one's index.", rich_help_panel=_PROCESS_PANEL),
    ] = None,
) -> None:
    """Run an experiment file. If it is stopped, the same command resumes it."""
    from ubjax.cli import running
    from ubjax.engine.cluster import initialize_processes
    from ubjax.engine.hosts import PeerError

    overrides = options.drop_unset(seeds=seed_count, backend=backend)
    if dry_run:
        for line in running.estimate_experiment(file, overrides):
            echo(line)
        return
    if output_directory is None:
        raise BadParameter("give the output directory, or --dry-run", param_hint="--out")
    if distributed or coordinator or process_count or process_index is not None:
        initialize_processes(coordinator, process_count, process_index)
    try:
        for line in running.run(file, output_directory, overrides):
            echo(line)
    except KeyboardInterrupt:
        echo("Stopped. Run the same command to resume.", err=True)
        raise Exit(_INTERRUPTED_STATUS) from None
    except PeerError as error:
        echo(f"Error: {error}. Run the same commands to resume.", err=True)
        if error.lost:
            os._exit(1)  # In a normal exit, JAX would wait for the process that was lost.
        raise Exit(1) from error

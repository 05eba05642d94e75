"""Registers the subcommands, and turns bad input into an error message."""

import atexit
import contextlib
import gc
import warnings
from collections.abc import Callable, Iterator

import typer

from ubjax.cli import compare, demo, evaluate, listing, report, run, train

_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.run_demo,
    "compare": compare.compare_learners,
    "evaluate": evaluate.evaluate_policies,
    "train": train.train_agent,
    "run": run.run_experiment,
    "report": report.write_report,
    "list": listing.list_types,
}
_GC_THRESHOLD = 100_000  # net allocations between collections of the youngest generation


def _print_warning(message: Warning | str, *_: object, **__: object) -> None:
    """Omits the line of source code, which would be this package's."""
    typer.echo(f"Warning: {message}", err=True)


@contextlib.contextmanager
def _exit_on_input_error() -> Iterator[None]:
    """Prints warnings and an error's message with no traceback. An error exits with status 2."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _print_warning
            yield
    except BrokenPipeError:  # As under `head`. Typer exits without a message.
        raise
    except (ValueError, TypeError, OSError, MemoryError) as error:
        typer.echo("\n".join([f"Error: {error}", *getattr(error, "__notes__", ())]), err=True)
        raise typer.Exit(2) from error


@contextlib.contextmanager
def _reduce_garbage_collection() -> Iterator[None]:
    """Imports and traces make many live objects. Scanning them takes a quarter of a short command.

    Frozen objects are exempt from the collections at exit.
    """
    thresholds = gc.get_threshold()
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


app = typer.Typer(
    help="A fast JAX simulator for contextual bandits.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for _name, _command in _COMMANDS.items():
    app.command(_name)(_reduce_garbage_collection()(_exit_on_input_error()(_command)))

"""Run the command line in this process."""

from typer.testing import CliRunner

from ubjax.cli.app import app


def run_command(line, status=0):
    """Run `ubjax <line>`, assert its exit status, and return its output on one line."""
    run = CliRunner().invoke(app, line.split())
    assert run.exit_code == status, run.output
    return " ".join(run.output.split())

"""What all commands share."""

import subprocess
import sys

from tests.paths import ROOT


def test_help_imports_no_numerical_library():
    script = (
        "import sys; from tests.cli.commands import run_command;"
        "[run_command(f'{name} --help') for name in ('', 'compare', 'evaluate', 'run')];"
        "print({'jax', 'numpy'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == "set()\n"

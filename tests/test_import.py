"""Importing ubjax has no side effects on the user's program."""

import json
import os
import subprocess
import sys

import pytest

from tests.paths import ROOT

OBSERVE_IMPORT = """
import json, os, sys
import jax

settings, environment = dict(jax.config.values), dict(os.environ)
from ubjax import *
from ubjax.envs import *
from ubjax.models import *

observed = {
    "settings": [name for name, value in settings.items() if jax.config.values[name] != value],
    "environment": sorted(dict(os.environ.items() ^ environment.items())),
    "modules": list(sys.modules),
}
jax.config.update("jax_num_cpu_devices", 3)  # JAX rejects this once a back end has started.
print(json.dumps(observed | {"devices": jax.device_count()}))
"""


@pytest.fixture(scope="module")
def after_import():
    output = subprocess.check_output(
        [sys.executable, "-c", OBSERVE_IMPORT],
        cwd=ROOT,
        env=os.environ | {"JAX_PLATFORMS": "cpu"},
    )
    return json.loads(output)


def test_no_setting_changes(after_import):
    assert after_import["settings"] == []
    assert after_import["environment"] == []


def test_no_back_end_starts(after_import):
    assert after_import["devices"] == 3


@pytest.mark.parametrize(
    "library", ["xarray", "pandas", "matplotlib", "optax", "sklearn", "charset_normalizer"]
)
def test_heavy_libraries_are_not_loaded(after_import, library):
    assert library not in after_import["modules"]


def test_the_commands_help_needs_no_jax():
    code = "import sys, ubjax.cli.app; assert not {'jax', 'numpy'} & set(sys.modules)"
    subprocess.check_call([sys.executable, "-c", code], cwd=ROOT)

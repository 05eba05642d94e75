"""The `ubjax` command. Each subcommand has one module, with its options and its body.

So that `--help` does not import JAX, those modules use the lazy `ubjax` namespace, and import
anything else from the library inside their functions.
"""

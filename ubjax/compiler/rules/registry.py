"""The table of rules for primitives that are not elementwise.

A rule is `rule(emitter, output, *inputs, **parameters) -> Array`, where `output` is the variable to
compute. It names each parameter that it handles as keyword-only. A primitive with any other
parameter is unsupported, so a new one in JAX cannot be ignored by accident.
"""

from collections.abc import Callable

from ubjax.compiler.arrays import Array

type Rule = Callable[..., Array]

RULES: dict[str, Rule] = {}


def register_rule(*primitive_names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(primitive_names, rule))
        return rule

    return register

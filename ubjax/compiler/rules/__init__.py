"""How each primitive is lowered. Importing a module adds its rules to the tables."""

from ubjax.compiler.rules import indexing, reductions, shapes
from ubjax.compiler.rules.elementwise import ELEMENTWISE_RULES, apply_elementwise
from ubjax.compiler.rules.registry import RULES

__all__ = ["ELEMENTWISE_RULES", "RULES", "apply_elementwise", "indexing", "reductions", "shapes"]

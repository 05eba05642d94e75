"""Reward models: regressions of reward on context, for the exploration rules and the mixture."""

import lazy_loader

# Lazily, as a run uses few of the modules.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Environments, and the parts that `Contextual` combines."""

import lazy_loader

# Lazily, as a run uses few of the modules.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Model selection: Arbe of Pacchiano, Dann and Gentile, its base learners, and its baselines."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["nests"])

"""Plots. Each returns its matplotlib Axes, and does not call `show`."""

from ubjax.analysis.plot.context_shares import contexts
from ubjax.analysis.plot.curves import regret
from ubjax.analysis.plot.last_round import distribution, sweep
from ubjax.analysis.plot.runs import diagnostics, timeline
from ubjax.analysis.plot.weights import mixture

__all__ = ["contexts", "diagnostics", "distribution", "mixture", "regret", "sweep", "timeline"]

# The public names. `__init__.py` reads this file, and imports each at its first use.

from .averages import Bins as Bins, Constant as Constant
from .base import (
    Feedback as Feedback,
    Model as Model,
    Prediction as Prediction,
    UnitChange as UnitChange,
)
from .bilinear import Bilinear as Bilinear
from .fourier import Fourier as Fourier
from .hierarchical import HierarchicalLogistic as HierarchicalLogistic
from .hybrid import HybridRidge as HybridRidge
from .kernel_logistic import KernelLogistic as KernelLogistic
from .linear import Logistic as Logistic, Ridge as Ridge, SharedRidge as SharedRidge
from .neighbours import AdaptiveNeighbours as AdaptiveNeighbours, Neighbours as Neighbours
from .network import Network as Network
from .neural import Neural as Neural
from .noise import LearntNoise as LearntNoise
from .tangent import NeuralTangent as NeuralTangent
from .tree import Tree as Tree

# The public names. `__init__.py` reads this file, and imports each at its first use.

from . import (
    impossible as impossible,
    laws as laws,
    mechanisms as mechanisms,
    processes as processes,
)
from .action_features import ActionFeatures as ActionFeatures
from .adversaries import Corrupted as Corrupted, Flipped as Flipped
from .changing import Drifting as Drifting, Switching as Switching
from .classic import Bernoulli as Bernoulli, Gaussian as Gaussian, Linear as Linear
from .classification import Classification as Classification
from .contextual import Contextual as Contextual
from .feedback import Batched as Batched, Delayed as Delayed
from .linear_arms import AdaptiveLinearArms as AdaptiveLinearArms, LinearArms as LinearArms
from .masked import Masked as Masked
from .nested import HiddenArm as HiddenArm, NestedPolicies as NestedPolicies
from .random_instances import (
    RandomBernoulli as RandomBernoulli,
    RandomGaussian as RandomGaussian,
    RandomLinear as RandomLinear,
)
from .random_rewards import RandomRewards as RandomRewards
from .scripted import Scripted as Scripted
from .wheel import Wheel as Wheel
from .wrappers import AgainstPolicies as AgainstPolicies, FullFeedback as FullFeedback

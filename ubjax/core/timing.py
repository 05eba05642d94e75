"""When rewards are delivered to a learner."""

import dataclasses

from ubjax.numerics.noise import Uniforms

MAX_DELAY = 10**7


@dataclasses.dataclass(frozen=True)
class Timing:
    """A reward is delayed by one of `delays`, and then until a multiple of `batch`.

    Attributes:
        delays: the possible delays, in rounds.
        chances: the probability weight of each delay.
        batch: the number of rounds between deliveries.
    """

    delays: tuple[int, ...] = (0,)
    chances: tuple[float, ...] = (1.0,)
    batch: int = 1

    @property
    def span(self) -> int:
        """The maximum number of undelivered rewards, including the current round's."""
        return max(self.delays) + self.batch

    @property
    def random(self) -> bool:
        """Whether each round draws its delay."""
        return len(self.delays) > 1

    @property
    def noise(self) -> Uniforms | None:
        return Uniforms() if self.random else None

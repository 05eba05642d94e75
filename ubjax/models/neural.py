"""A neural network's features under a Bayesian linear head."""

from typing import Any

import jax
import jax.numpy as jnp

from ubjax.core import validation
from ubjax.core.conformance import ContractError
from ubjax.core.interfaces import Observation
from ubjax.core.module import static
from ubjax.models.base import Prediction
from ubjax.models.linear import prepend_intercept
from ubjax.models.network import (
    Examples,
    Network,
    NetworkFit,
    NetworkModel,
    NeuralState,
    apply_hidden_layers,
    apply_layer,
    init_layers,
)
from ubjax.models.posterior import Posterior
from ubjax.numerics.panels import split_panels
from ubjax.numerics.sums import PlainSum, dot

# The least ridge, in units of eps trace(Gram matrix). With a smaller one, rounding errors could
# make the matrix of a large sample indefinite.
_MIN_RELATIVE_RIDGE = 16

# The hidden layers, or else the parameters of the user's network; and then the output layer.
type Layers = list[Any]


class Neural(NetworkModel):
    """A network with one output per action, and a ridge regression on its last hidden layer.

    The regression learns from every reward. The network is trained after every `period` rewards,
    and before that at each power of two from 32. The regression is then refitted to the stored
    rewards.

    Reference: Riquelme, Tucker and Snoek (2018), "Deep Bayesian bandits showdown". Here the noise
    variance is estimated only inside `LearntNoise`, and the regression has an intercept.

    Attributes:
        learning_rate: the optimiser's step size.
        ridge: the regression's L2 penalty.
        width: the number of ReLU units in each hidden layer.
        depth: the number of hidden layers.
        memory: how many of the latest rewards are stored for training.
        period: the number of rewards between trainings.
        steps: the number of gradient steps in a training.
        batch_size: the number of stored rewards that each step draws.
        optimizer: a function from `learning_rate` to an Optax optimiser, such as `optax.rmsprop`;
            by default `optax.adam`.
        network: replaces the hidden layers that `width` and `depth` describe.
        regression: False predicts with the output layer instead, with an uncertainty of 0. That
            suits `EpsilonGreedy`, `SquareCB` and `Bootstrap`.
    """

    network: Network | None = static(
        None, check=validation.optional(validation.instance(Network)), kw_only=True
    )
    regression: bool = static(True, check=validation.instance(bool), kw_only=True)

    def predict(self, state: NeuralState, observation: Observation) -> Prediction:
        hidden = self._compute_hidden(state.fit.layers, self.centre(observation))
        if self.regression:
            mean, uncertainty = state.fit.head.predict(prepend_intercept(hidden))
        else:
            mean = apply_layer(state.fit.layers[-1], hidden)
            uncertainty = jnp.zeros_like(mean)
        return Prediction(mean=self.prior_mean + mean, uncertainty=uncertainty)

    def _init_layers(self, keys: list[jax.Array]) -> Layers:
        dimension = self.problem.features.dimension
        action_count = self.problem.num_actions
        if self.network is None:
            return init_layers(keys, [dimension, *[self.width] * self.depth, action_count])
        features = jnp.zeros(dimension)
        parameters = self.network.init(keys[0], features)
        hidden = jax.eval_shape(self.network.apply, parameters, features)
        if len(getattr(hidden, "shape", ())) != 1:
            raise ContractError(
                f"Network.apply must return a vector for one context's features, got {hidden}"
            )
        return [parameters, *init_layers(keys[-1:], [hidden.size, action_count])]

    def _compute_hidden(self, layers: Layers, features: jax.Array) -> jax.Array:
        """The last hidden layer, for `features` of shape [d] or [n, d]."""
        if self.network is None:
            return apply_hidden_layers(layers[:-1], features)
        apply = jax.vmap(self.network.apply, (None, 0)) if features.ndim > 1 else self.network.apply
        return apply(layers[0], features)

    def _compute_outputs(self, layers: Layers, batch: Examples) -> jax.Array:
        outputs = apply_layer(layers[-1], self._compute_hidden(layers, batch.features))
        return jnp.sum(outputs * jax.nn.one_hot(batch.actions, self.problem.num_actions), 1)

    def _init_head(self, layers: Layers) -> Posterior | None:
        width, action_count = layers[-1][0].shape
        return Posterior.create(action_count, width + 1, self.ridge) if self.regression else None

    def _update_head(self, fit: NetworkFit, example: Examples) -> Posterior | None:
        if not self.regression:
            return None
        inputs = prepend_intercept(self._compute_hidden(fit.layers, example.features))
        error = example.targets - fit.head.predict_mean(inputs, example.actions)
        return fit.head.learn(inputs, example.actions, error, example.weights)

    def _refit_head(self, layers: Layers, head: Any, examples: Examples) -> Posterior | None:
        """Solves each action's ridge regression on the last hidden layer."""
        if not self.regression:
            return None
        inputs = prepend_intercept(self._compute_hidden(layers, examples.features))
        identity = jnp.eye(inputs.shape[1])

        def fit_action(weights: jax.Array) -> Posterior:
            gram = dot(inputs.T * weights[None], inputs)
            min_ridge = _MIN_RELATIVE_RIDGE * jnp.finfo(gram.dtype).eps * jnp.trace(gram)
            lower = jnp.linalg.cholesky(gram + jnp.maximum(self.ridge, min_ridge) * identity)
            root = jax.scipy.linalg.solve_triangular(lower, identity, lower=True).T
            solution = dot(root, dot(dot(weights * examples.targets, inputs), root))
            roots = tuple(map(PlainSum.of, split_panels(root)))
            return Posterior(roots=roots, weights=PlainSum.of(solution))

        indicators = jax.nn.one_hot(examples.actions, self.problem.num_actions)
        return jax.lax.map(fit_action, indicators.T * examples.weights[None])

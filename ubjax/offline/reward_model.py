"""Cross-fitted reward predictions, for the direct and doubly robust estimators."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ubjax.data.log import Log
from ubjax.live.agent import Agent
from ubjax.offline.folds import split_rows
from ubjax.offline.targets import match_agent_actions

_MIN_FIT_ROWS = 5  # scikit-learn's default number of neighbours, and of cross-validation folds
_MAX_CLASSES = 16
_RIDGE_PENALTIES = np.logspace(-2, 4, 7)

_Predictor = Callable[[np.ndarray], np.ndarray]  # from inputs to mean rewards


def predict_rewards(log: Log, model: Any, folds: int, seed: int) -> Iterator[np.ndarray]:
    """Yields, for each action, every row's mean reward as predicted from the other folds.

    Each action has its own regression. With per-action features, one regression is first fitted to
    all actions, and its prediction is another input of theirs.
    """
    if isinstance(model, Agent):
        yield from predict_agent_rewards(model, log)
        return
    rng = np.random.default_rng(seed)
    fold_masks = split_rows(len(log), folds, rng)
    regression = _Regression(model, log.rewards, rng)
    held_out_folds = [_Fold(log, is_held_out, regression) for is_held_out in fold_masks]
    for action in range(len(log.names)):
        predictions = np.empty(len(log))
        action_rows = np.flatnonzero(log.actions == action)
        for fold in held_out_folds:
            predictions[fold.rows] = fold.predict_action(action, action_rows)
        yield np.clip(predictions, *log.reward_range)


def predict_agent_rewards(agent: Agent, log: Log) -> np.ndarray:
    """Returns [K, rows]. Where the agent has no estimate, it is the log's mean reward."""
    columns = match_agent_actions(agent, log)
    predictions = np.full((len(log.names), len(log)), np.nan)
    is_matched = columns >= 0
    matched_columns = columns[is_matched]
    predictions[matched_columns] = agent.predict_rewards(log).T[is_matched]
    return np.nan_to_num(predictions, copy=False, nan=log.rewards.mean()).clip(*log.reward_range)


class _Regression:
    """Fits a scikit-learn regressor or classifier to the rewards of chosen rows."""

    def __init__(self, model: Any, rewards: np.ndarray, rng: np.random.Generator) -> None:
        from sklearn import linear_model, pipeline, preprocessing

        if model is None:
            ridge = linear_model.RidgeCV(_RIDGE_PENALTIES)
            model = pipeline.make_pipeline(preprocessing.MinMaxScaler(), ridge)
        self.model = model
        self.targets = rewards
        self.levels: np.ndarray | None = None  # a classifier's reward for each class
        if _is_classifier(model):
            self.targets, self.levels = _encode_rewards(rewards, rng)

    def fit(self, inputs: np.ndarray, rows: np.ndarray) -> _Predictor | None:
        """Returns None if there are no inputs, too few rows, or no variation in the rewards."""
        from sklearn import base

        targets = self.targets[rows]
        if not (inputs.shape[1] and _is_fittable(targets)):
            return None
        if self.levels is None:
            return base.clone(self.model).fit(inputs, targets).predict
        present, classes = np.unique(targets, return_inverse=True)
        classifier, levels = base.clone(self.model).fit(inputs, classes), self.levels[present]
        return lambda queries: classifier.predict_proba(queries) @ levels


class _Fold:
    """Predicts the rewards of the held-out rows from the others."""

    def __init__(self, log: Log, is_held_out: np.ndarray, regression: _Regression) -> None:
        self.log = log
        self.is_held_out = is_held_out
        self.regression = regression
        self.rows = np.flatnonzero(is_held_out)
        self.features = log.features[self.rows]
        self.prior_mean = log.rewards[~is_held_out].mean()
        self.predict_shared = None
        if log.action_features is not None:
            rows = np.flatnonzero(~is_held_out)
            self.predict_shared = regression.fit(self._join_features(rows, log.actions[rows]), rows)

    def predict_action(self, action: int, action_rows: np.ndarray) -> np.ndarray | float:
        rows = action_rows[~self.is_held_out[action_rows]]
        inputs, queries, prior = self.log.features[rows], self.features, self.prior_mean
        if self.predict_shared:
            all_rows = np.concatenate([rows, self.rows])
            shared = self.predict_shared(self._join_features(all_rows, action))
            prior = shared[len(rows) :]
            inputs = np.column_stack([inputs, shared[: len(rows)]])
            queries = np.column_stack([queries, prior])
        if predict := self.regression.fit(inputs, rows):
            return predict(queries)
        # The action's mean, with one pseudo-row of the prediction for all actions.
        return (self.log.rewards[rows].sum() + prior) / (len(rows) + 1)

    def _join_features(self, rows: np.ndarray, actions: np.ndarray | int) -> np.ndarray:
        features = self.log.action_features
        features = np.broadcast_to(features, (len(self.log), *features.shape[-2:]))
        return np.hstack([self.log.features[rows], features[rows, actions]])


def _is_classifier(model: Any) -> bool:
    from sklearn import base

    if hasattr(model, "predict_proba"):
        return True
    if isinstance(model, base.BaseEstimator) and base.is_classifier(model):
        raise ValueError(
            f"model={model!r} is a classifier without predict_proba, so it cannot predict a mean "
            "reward: wrap it in CalibratedClassifierCV, or pass a regressor"
        )
    return False


def _encode_rewards(rewards: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Returns each row's class index, and each class's reward."""
    levels, classes = np.unique(rewards, return_inverse=True)
    if len(levels) <= _MAX_CLASSES:
        return classes, levels
    # Stochastic rounding to the two extremes preserves the conditional mean.
    return (rng.uniform(levels[0], levels[-1], len(rewards)) < rewards).astype(int), levels[[0, -1]]


def _is_fittable(targets: np.ndarray) -> bool:
    """Whether `targets`, rewards or integer class indices, have enough rows and variation."""
    if targets.dtype.kind == "i":
        return bool(np.count_nonzero(np.bincount(targets) >= _MIN_FIT_ROWS) > 1)
    return len(targets) >= _MIN_FIT_ROWS and bool(np.ptp(targets) > 0)

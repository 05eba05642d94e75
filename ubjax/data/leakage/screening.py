"""Runs the independence tests on each column, and attributes a dependence to its cause."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ubjax.data.leakage.column import Column, combine_codes, is_copy, is_function_of
from ubjax.data.leakage.independence import (
    PROPENSITY_TOLERANCE,
    Advantage,
    WeightedSample,
)

# Thresholds of the log e-value, in nats.
_WEAK_EVIDENCE = 2  # retains a column
_EVIDENCE = 10  # confirms a relation that suggests a leak
_STRONG_EVIDENCE = 30  # flags a column with no such relation
_MIN_EFFECT = 0.1
_MIN_EXPLAINED_VARIANCE = 0.03
_COPY_EXPLAINED_VARIANCE = 0.95
_MIN_COPY_VALUES = 20
_MIN_EXPLORATION_WEIGHT = 1.5
_MISMATCH_TOLERANCE = 0.05
_MIN_EXPLORATION_ROWS = 150
_MAX_INTERACTING_COLUMNS = 6
_DEPENDENCE_FINDING = "varies with the action more than correct propensities would allow"


class Leaks(NamedTuple):
    causes: dict[Hashable, str]  # by column: "action", "reward" or "propensity"
    ambiguous: dict[Hashable, str]  # by column: a finding that a context could also explain

    def describe(self) -> dict[Hashable, str]:
        """Returns each flagged column's finding."""
        findings = {name: f"follows from the {cause}" for name, cause in self.causes.items()}
        return findings | self.ambiguous


class Screening:
    """Adds to `leaks` the columns that depend on the action, alone or jointly with another."""

    def __init__(
        self,
        columns: dict[Hashable, Column],
        sample: WeightedSample,
        rewards: np.ndarray,
        leaks: Leaks,
    ) -> None:
        self.columns = columns
        self.sample = sample
        self.leaks = leaks
        self.rewards = rewards - rewards.mean()
        self.unexplained: list[Hashable] = []  # dependent on the action, with no cause found yet

    def run(self, propensity: Column) -> None:
        """Tests each column alone, then through the reward, then in pairs."""
        for name in self._list_unflagged():
            self._screen_marginal(name, propensity)
        interacting, advantage = self._fit_advantage(self._list_unflagged(), self.rewards)
        for name in [*self._list_unflagged(), *self.unexplained]:
            self._screen_through_reward(name, advantage)
        contexts = self._list_unflagged()
        interacting = [name for name in interacting if name in contexts]
        for name in self.unexplained:
            if any(self._is_derived(name, other) for other in contexts):
                self.leaks.causes.setdefault(name, "action")
            self.leaks.ambiguous[name] = _DEPENDENCE_FINDING
        for name in contexts:
            if self._is_possible_copy(name, interacting):
                self.leaks.ambiguous[name] = "nearly equals the reward, whichever action was played"
        self._screen_pairs(contexts, interacting)

    def _list_unflagged(self) -> list[Hashable]:
        flagged = {*self.leaks.causes, *self.unexplained}
        return [name for name in self.columns if name not in flagged]

    def _screen_marginal(self, name: Hashable, propensity: Column) -> None:
        column = self.columns[name]
        if self.sample.measure_dependence(column.bins) <= _EVIDENCE:
            return
        if is_function_of(column.bins, self.sample.actions, _MISMATCH_TOLERANCE):
            self.leaks.causes[name] = "action"
        elif is_copy(column, propensity) or is_function_of(column.bins, propensity.codes):
            self.leaks.causes[name] = "propensity"
        elif self._is_strongly_dependent(column.bins):
            self.unexplained.append(name)

    def _screen_through_reward(self, name: Hashable, advantage: Advantage) -> None:
        """A context may predict the reward, but not the part of it that the action decides."""
        rewards = self.rewards
        predicted = self.sample.predict_by_bin(self.columns[name].bins, rewards)
        explained = predicted @ rewards / (rewards @ rewards or 1)
        if (
            explained < _MIN_EXPLAINED_VARIANCE
            or advantage.compute_signal_evidence(predicted) < _EVIDENCE
        ):
            return
        # If only the reward links it to the action, it has `explained` of the reward's link.
        contrast = advantage.positive - advantage.negative
        expected = explained * (rewards @ contrast)
        if expected / 2 < predicted @ contrast < 2 * expected:
            self.leaks.causes[name] = "reward"
        elif advantage.compute_signal_evidence(predicted, PROPENSITY_TOLERANCE) > _EVIDENCE:
            self.unexplained.append(name)

    def _is_possible_copy(self, name: Hashable, interacting: Sequence[Hashable]) -> bool:
        """Whether the column gives nearly all of the reward, and the action none of the rest."""
        column = self.columns[name]
        rewards = self.rewards
        exploration_count = np.count_nonzero(self.sample.weights > _MIN_EXPLORATION_WEIGHT)
        if column.numbers is None or exploration_count < _MIN_EXPLORATION_ROWS:
            return False
        centred = column.numbers - column.numbers.mean()
        residuals = rewards - centred * (centred @ rewards / (centred @ centred or 1))
        if residuals @ residuals >= (1 - _COPY_EXPLAINED_VARIANCE) * (rewards @ rewards):
            return False
        _, advantage = self._fit_advantage([name, *interacting], residuals)
        is_continuous = column.value_count > _MIN_COPY_VALUES
        return is_continuous and advantage.compute_signal_evidence(residuals) < _WEAK_EVIDENCE

    def _screen_pairs(self, names: Sequence[Hashable], interacting: Sequence[Hashable]) -> None:
        pairs = [
            (name, other)
            for other in interacting
            for name in names
            if name != other
            and self._are_jointly_dependent(self.columns[name], self.columns[other])
        ]
        for pair in pairs:
            derived = [name for name, other in (pair, pair[::-1]) if self._is_derived(name, other)]
            if len(derived) == 1:
                self.leaks.causes[derived[0]] = "action"
        for pair in pairs:
            if self.leaks.causes.keys().isdisjoint(pair):
                self.leaks.ambiguous.update(
                    dict.fromkeys(pair, f"in a pair, {_DEPENDENCE_FINDING}")
                )

    def _are_jointly_dependent(self, first: Column, second: Column) -> bool:
        bins = combine_codes(first.bins, second.bins, second.bin_count)
        has_enough_rows = bins.max() * self.sample.action_count <= len(bins)
        return has_enough_rows and self._is_strongly_dependent(bins)

    def _is_strongly_dependent(self, bins: np.ndarray) -> bool:
        return self.sample.measure_dependence(bins, _MIN_EFFECT) > _STRONG_EVIDENCE

    def _is_derived(self, name: Hashable, other: Hashable) -> bool:
        """Whether the action and the column `other` determine the column `name`."""
        keys = combine_codes(
            self.columns[other].bins, self.sample.actions, self.sample.action_count
        )
        return is_function_of(self.columns[name].codes, keys)

    def _fit_advantage(
        self, names: Sequence[Hashable], rewards: np.ndarray
    ) -> tuple[list[Hashable], Advantage]:
        """Returns the columns that interact most with the action, and their summed advantage."""
        sample = self.sample
        evidence = {}
        for name in names:
            bins = self.columns[name].bins
            residuals = rewards - sample.predict_by_bin(bins, rewards)
            evidence[name] = sample.fit_advantage(bins, rewards).compute_signal_evidence(residuals)
        interacting = sorted(evidence, key=evidence.__getitem__, reverse=True)[
            :_MAX_INTERACTING_COLUMNS
        ]
        overall = sample.fit_advantage(np.zeros_like(sample.actions), rewards)
        threshold = max(
            overall.compute_signal_evidence(rewards), max(evidence.values(), default=0) / 4
        )
        parts = [
            sample.fit_advantage(self.columns[name].bins, rewards)
            for name in interacting
            if evidence[name] > threshold
        ]
        return interacting, Advantage(*np.sum([overall, *parts], 0))

import numpy as np
import pytest

import ubjax as ub
from tests.harness import play
from tests.learners.classic.script import DELAY, MASKS, UNIT_REWARDS, play_script


def test_explore_then_commit_explores_round_robin_and_then_plays_the_best_available_action():
    played, trials = play_script(ub.ExploreThenCommit(pulls=5)), [[], [], [], []]
    for t, action in enumerate(played["action"]):
        counts = np.where(MASKS[t], [len(rounds) for rounds in trials], np.inf)
        if counts.min() < 5:
            assert counts[action] == counts.min()
            assert played["probability"][t] == pytest.approx(1 / np.sum(counts == counts.min()))
            trials[action].append(t)
        else:
            means = [
                UNIT_REWARDS[[s for s in trials[a] if s < t - DELAY], a].mean()
                if MASKS[t, a]
                else -1
                for a in range(4)
            ]
            assert (action, played["probability"][t]) == (np.argmax(means), 1)


def test_explore_then_commit_derives_pulls_from_the_horizon_and_commits_to_one_tied_action():
    """(1000 / 4)^(2/3) = 39.7. The rewards of 0 after exploration must be ignored."""
    learner = ub.ExploreThenCommit().bind(ub.Problem(ub.Finite(4), max_rounds=1000))
    actions = play(learner, np.outer(np.arange(300) < 160, [0, 1, 1, 0]))["action"]
    assert np.bincount(actions[:160]).tolist() == [40] * 4
    assert set(actions[160:]) in ({1}, {2})

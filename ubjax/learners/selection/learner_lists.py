"""The size limit and the diagnostic labels of a selector's list of learners."""

MAX_LEARNERS = 64


def label_learners(learner_count: int) -> tuple[str, ...]:
    """Returns the labels "learner 0", "learner 1", ... of `learner_count` learners."""
    return tuple(f"learner {index}" for index in range(learner_count))

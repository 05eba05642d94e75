"""Delayed feedback for the reference implementations."""

import collections


class FeedbackQueue:
    def __init__(self, delay):
        self.delay = delay
        self.pending = collections.deque()

    def submit(self, learn, *arguments):
        """Queues `learn(*arguments)`, and runs the call that was queued `delay` rounds ago."""
        self.pending.append((learn, arguments))
        if len(self.pending) > self.delay:
            due_learn, due_arguments = self.pending.popleft()
            due_learn(*due_arguments)

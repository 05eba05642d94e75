"""The league: a comparison of every tuned learner on every problem."""

"""Statistical tests of samples."""

import numpy as np
from scipy import stats

MIN_P_VALUE = 1e-4
SAMPLE_SIZE = 20_000


def assert_distribution(samples, distribution):
    assert stats.kstest(samples.ravel(), distribution.cdf).pvalue > MIN_P_VALUE


def assert_frequencies(outcomes, weights):
    counts = np.bincount(outcomes.ravel(), minlength=len(weights))
    assert (
        stats.chisquare(counts, counts.sum() * np.divide(weights, sum(weights))).pvalue
        > MIN_P_VALUE
    )


def assert_uncorrelated(first, second):
    assert stats.pearsonr(first, second).pvalue > MIN_P_VALUE

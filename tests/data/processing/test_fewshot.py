"""Few-shot subsets."""

import math
from collections import Counter
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tacverse_data import TacverseError
from tacverse_data.constants import FEWSHOT_PERCENTS
from tacverse_data.processing.fewshot import (
    compute_sampling_order,
    select_percent_subset,
    select_shots_subset,
)

SEEDS = st.integers(0, 2**32 - 1)


@given(st.integers(1, 1500), SEEDS)
def test_percent_subsets_are_nested_and_have_expected_size(count, seed):
    sample_ids = [f"config/{index}.jpg" for index in range(count)]
    previous_subset = set()
    for percent in (*FEWSHOT_PERCENTS, 100):
        subset = select_percent_subset(sample_ids, percent, seed)
        size = max(1, math.floor(Fraction(percent) * count / 100 + Fraction(1, 2)))
        assert len(subset) == len(set(subset)) == size
        assert previous_subset <= set(subset)
        previous_subset = set(subset)


def test_sampling_order_is_platform_independent():
    # The expected order sorts the output of `printf 42/a | sha256sum` through `42/f`.
    assert compute_sampling_order(list("abcdef"), 42) == [3, 4, 2, 5, 0, 1]


@given(st.lists(st.integers(2, 9), min_size=1, max_size=5), SEEDS)
def test_shots_subsets_are_balanced_and_nested(sizes, seed):
    labels = [label for label, size in enumerate(sizes) for _ in range(size)]
    sample_ids = [str(row) for row in range(len(labels))]
    one_shot, two_shot = (select_shots_subset(sample_ids, labels, shots, seed) for shots in (1, 2))
    assert Counter(labels[row] for row in two_shot) == dict.fromkeys(range(len(sizes)), 2)
    assert set(one_shot) < set(two_shot)
    with pytest.raises(TacverseError, match=f"--shots {min(sizes)} or fewer"):
        select_shots_subset(sample_ids, labels, min(sizes) + 1, seed)

"""Runtime type and range checks."""

import inspect
import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pytest

from tacverse_data import InvalidArgumentError
from tacverse_data.utils.validation import check_arguments, check_range, check_type, normalize_names

type Precision = Literal["fp32", "bf16"]


@pytest.mark.parametrize(
    ("annotation", "valid_values", "invalid_values", "description"),
    [
        (int, [1, np.int64(1)], [True, 1.0, "1"], "int"),
        (float | None, [1, 0.5, np.float32(1), None], [False, "1"], "float or None"),
        (Precision, ["bf16"], ["fp8", ["bf16"]], "one of 'fp32', 'bf16'"),
        (Sequence[str], [["a"], ("a", "b"), []], ["ab", [1], {"a"}], "Sequence[str]"),
        (tuple[int, ...], [(), (1, 2)], [[1], (1, "2")], "tuple[int, ...]"),
    ],
)
def test_check_type_rejects_only_mismatched_values(annotation, valid_values, invalid_values, description):
    for value in valid_values:
        check_type("option", value, annotation)
    for value in invalid_values:
        with pytest.raises(InvalidArgumentError) as error:
            check_type("option", value, annotation)
        assert str(error.value) == f"option={value!r} is invalid: expected {description}."


def test_check_arguments_validates_variadic_arguments_and_preserves_signature():
    def count_arguments(*names: str, unchecked=None, **sizes: int) -> int:
        return len(names) + len(sizes)

    checked = check_arguments(count_arguments)
    assert inspect.signature(checked) == inspect.signature(count_arguments)
    assert checked("a", "b", unchecked=object(), width=1) == 3
    with pytest.raises(InvalidArgumentError, match="names=1 "):
        checked("a", 1)
    with pytest.raises(InvalidArgumentError, match="'wide' is invalid"):
        checked(width="wide")


@pytest.mark.parametrize("value", [0, math.nan])
def test_check_range_rejects_small_values_and_nan_but_accepts_none(value):
    check_range("batch_size", None, 1)
    with pytest.raises(InvalidArgumentError, match=f"batch_size={value} .* --batch-size must be at least 1"):
        check_range("batch_size", value, 1)


def test_normalize_names_removes_duplicates_and_does_not_split_strings():
    assert normalize_names("fx") == ("fx",)
    assert normalize_names(["fy", "fx", "fy"]) == ("fy", "fx")

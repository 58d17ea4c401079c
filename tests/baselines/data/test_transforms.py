"""Batched augmentation."""

import pytest
import torch

from support.tiny_runs import create_uniform_tensor
from tacverse_baselines.data.transforms import RANDOM_VALUE_COUNT, augment_batch


@pytest.mark.parametrize("augmentation", ["crop", "flip", "sensor"])
def test_augmentation_is_independent_of_batch_composition(augmentation):
    images, random_values = (
        255 * create_uniform_tensor(12, 3, 16, 16),
        create_uniform_tensor(12, RANDOM_VALUE_COUNT),
    )
    expected = augment_batch(images, [augmentation], random_values, 0.8)
    torch.testing.assert_close(
        augment_batch(images[5:], [augmentation], random_values[5:], 0.8), expected[5:]
    )
    assert not torch.equal(expected, images)
    assert 0 <= expected.min() <= expected.max() <= 255

"""Detection of trials and identical images that occur in more than one split."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from tacverse_data.audit.findings import REBUILD_ADVICE, Finding
from tacverse_data.audit.scan import ConfigColumns, DigestArray
from tacverse_data.schema import UNSPLIT, get_task_name
from tacverse_data.utils.collections import group_by
from tacverse_data.utils.text import format_truncated_list


class _SplitKey(NamedTuple):
    config: str
    split: str


def find_shared_trials(columns: ConfigColumns) -> Iterator[Finding]:
    for (first_split, first_rows), (second_split, second_rows) in combinations(columns.splits.items(), 2):
        if shared_trials := set(columns.trial_ids[first_rows]) & set(columns.trial_ids[second_rows]):
            samples = {
                trial_id: [columns.sample_ids[index] for index in indices]
                for trial_id, indices in group_by(
                    np.r_[first_rows, second_rows].tolist(), columns.trial_ids.__getitem__
                ).items()
                if trial_id in shared_trials
            }
            message = (
                f"Trials in both {first_split} and {second_split}: {format_truncated_list(samples)}. "
                f"{REBUILD_ADVICE}"
            )
            yield Finding("trial_in_two_splits", columns.name, message, list(samples.values()), fails=True)


def find_identical_images(
    configs: Sequence[ConfigColumns], digests: Sequence[DigestArray]
) -> Iterator[Finding]:
    """Find images in two splits. Within a task this fails even across sensors, as transfer tests mix them."""
    shared_samples: dict[tuple[_SplitKey, _SplitKey], list[list[str]]] = defaultdict(list)
    for copies in _group_repeated_images(configs, digests) if configs else ():
        for first, second in combinations(copies, 2):
            if first.split != second.split and UNSPLIT not in (first.split, second.split):
                shared_samples[first, second].append(copies[first] + copies[second])
    for (first, second), samples in shared_samples.items():
        second_name = second.split if first.config == second.config else f"{second.split} of {second.config}"
        is_same_task = get_task_name(first.config) == get_task_name(second.config)
        advice = "Remove the copies from the source, and rebuild." if is_same_task else "The tasks differ."
        message = f"Identical images in {first.split} and {second_name}: {len(samples):,}. {advice}"
        yield Finding("identical_images", first.config, message, samples, fails=is_same_task)


def _group_repeated_images(
    configs: Sequence[ConfigColumns], digests: Sequence[DigestArray]
) -> list[dict[_SplitKey, list[str]]]:
    """Return, for each image that occurs more than once in the store, its sample ids by config and split."""
    unique_digests, counts = np.unique(np.concatenate(digests), return_counts=True)
    repeated_digests = set(unique_digests[counts > 1]) - {b""}
    copies: dict[bytes, dict[_SplitKey, list[str]]] = defaultdict(lambda: defaultdict(list))
    for columns, config_digests in zip(configs, digests, strict=True):
        for index, digest in enumerate(config_digests):
            if digest in repeated_digests:
                key = _SplitKey(columns.name, columns.get_split_name(index))
                copies[digest][key].append(columns.sample_ids[index])
    return list(copies.values())

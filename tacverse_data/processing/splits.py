"""The split rule: a chronological 60/20/20 train/validation/test split of each stream, by trial."""

from collections import Counter
from collections.abc import Sequence

from tacverse_data.constants import GRATING_EXTRA_TASK
from tacverse_data.errors import require
from tacverse_data.schema import SPLITS, UNSPLIT, Frame, get_sensor_name, get_task_name
from tacverse_data.utils.collections import group_by
from tacverse_data.utils.text import format_truncated_list


def split_chronologically(trial_count: int) -> list[str]:
    """Return the split of each of a stream's trials: 60, 20 and 20 percent, and at least one trial each."""
    if trial_count < len(SPLITS):
        return list(SPLITS[:trial_count])
    test_start = min(round(0.8 * trial_count), trial_count - 1)
    validation_start = min(round(0.6 * trial_count), test_start - 1)
    return [SPLITS[(index >= validation_start) + (index >= test_start)] for index in range(trial_count)]


def assign_trial_splits(all_frames: Sequence[Frame], kept_frames: Sequence[Frame]) -> dict[str, str]:
    """Map each trial in `kept_frames` to a split. A trial belongs to the stream of its first frame."""
    kept_trials = {frame.trial for frame in kept_frames}
    trial_frames = group_by(all_frames, lambda frame: frame.trial)
    stream_trials = group_by(
        (trial for trial in trial_frames if trial in kept_trials), lambda trial: trial_frames[trial][0].stream
    )
    return {
        trial: split
        for trials in stream_trials.values()
        for trial, split in zip(trials, split_chronologically(len(trials)), strict=True)
    }


def split_frames(
    config_name: str, all_frames: Sequence[Frame], kept_frames: list[Frame]
) -> dict[str, list[Frame]]:
    """Partition `kept_frames`, the deduplicated subset of `all_frames`, into non-empty splits."""
    if get_task_name(config_name) == GRATING_EXTRA_TASK:
        return {UNSPLIT: kept_frames}
    kept_counts = _count_trials_per_stream(kept_frames)
    for stream, trial_count in _count_trials_per_stream(all_frames).items():
        require(
            kept_counts[stream] >= len(SPLITS),
            f"Stream {stream or get_sensor_name(config_name)!r} has {trial_count} trials, and "
            f"{kept_counts[stream]} after deduplication, but each of the {len(SPLITS)} splits requires one. "
            "Record more trials"
            + (", or pass --no-dedup." if trial_count >= len(SPLITS) else " (--no-dedup is not sufficient)."),
        )
    trial_splits = assign_trial_splits(all_frames, kept_frames)
    splits = {
        split: [frame for frame in kept_frames if trial_splits[frame.trial] == split] for split in SPLITS
    }
    empty_splits = [split for split, frames in splits.items() if not frames]
    require(
        not empty_splits,
        f"These splits would be empty: {format_truncated_list(empty_splits)}. A trial is assigned by the "
        f"label of its first frame, and no label has {len(SPLITS)} such trials. Record more trials.",
    )
    return splits


def _count_trials_per_stream(frames: Sequence[Frame]) -> Counter[str]:
    return Counter(stream for stream, _ in dict.fromkeys((frame.stream, frame.trial) for frame in frames))

"""The split rule."""

from hypothesis import given
from hypothesis import strategies as st

from tacverse_data.processing.splits import assign_trial_splits, split_chronologically
from tacverse_data.schema import SPLITS, Frame
from tacverse_data.utils.source_files import SourceFile


def test_splits_are_chronological_60_20_20_and_non_empty():
    assert split_chronologically(3) == list(SPLITS)
    assert split_chronologically(4) == ["train", *SPLITS]
    for count in range(5, 300):
        validation_start, test_start = round(0.6 * count), round(0.8 * count)
        expected = (
            ["train"] * validation_start
            + ["validation"] * (test_start - validation_start)
            + ["test"] * (count - test_start)
        )
        assert split_chronologically(count) == expected


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 12), st.booleans()), min_size=30))
def test_splits_partition_kept_trials_in_recording_order(rows):
    file = SourceFile("", 0, 0)
    all_frames = [
        Frame(file, str(index), stream, f"{stream}{trial}", {})
        for index, (stream, trial, _) in enumerate(rows)
    ]
    kept_frames = [frame for frame, row in zip(all_frames, rows, strict=True) if row[2]]

    trial_splits = assign_trial_splits(all_frames, kept_frames)

    assert trial_splits.keys() == {frame.trial for frame in kept_frames}
    for stream in "abc":
        trials = dict.fromkeys(
            frame.trial for frame in all_frames if frame.stream == stream and frame.trial in trial_splits
        )
        assert [trial_splits[trial] for trial in trials] == split_chronologically(len(trials))

"""Inference of recording order and trial ids from the last number in each file name."""

import re
import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from tacverse_data.schema import Frame
from tacverse_data.utils.collections import group_by
from tacverse_data.utils.text import natural_sort_key

NUMBERED_NAME_PATTERN = re.compile(r"(?P<prefix>.*?)(?P<number>[0-9]+)[^0-9/]*\.\w+", re.DOTALL)


class _NumberedFrame(NamedTuple):
    frame: Frame
    prefix: str
    sequence_number: int | None


def sort_frames_by_filename(frames: Iterable[Frame]) -> tuple[list[Frame], bool]:
    """Sort each stream's frames and set their trial ids. Also returns whether the names identify trials.

    If sequence numbers repeat within a stream, they index the frames of a trial, and the path before the
    number is the trial id. Otherwise each file is its own trial.
    """
    streams = group_by(map(_parse_filename, frames), lambda entry: entry.frame.stream)
    sorted_frames, trials_known = [], bool(streams)
    for stream in sorted(streams, key=natural_sort_key):
        entries = streams[stream]
        numbers = [entry.sequence_number for entry in entries if entry.sequence_number is not None]
        has_trials = len(set(numbers)) < len(numbers)
        entries.sort(key=_get_trial_sort_key if has_trials else _get_sequence_sort_key)
        sorted_frames += [
            replace(frame, trial=prefix if has_trials else frame.name) for frame, prefix, _ in entries
        ]
        trials_known &= has_trials
    return sorted_frames, trials_known


def _parse_filename(frame: Frame) -> _NumberedFrame:
    match = NUMBERED_NAME_PATTERN.fullmatch(frame.name)
    prefix, number = (match["prefix"], int(match["number"])) if match else (frame.name, None)
    return _NumberedFrame(frame, sys.intern(prefix.rstrip("_-. /") or "unnamed"), number)


def _get_trial_sort_key(entry: _NumberedFrame) -> tuple[object, ...]:
    return natural_sort_key(entry.prefix), entry.sequence_number or 0, entry.frame.name


def _get_sequence_sort_key(entry: _NumberedFrame) -> tuple[object, ...]:
    return -1 if entry.sequence_number is None else entry.sequence_number, entry.frame.name

"""The package's exports, argument validation and logging."""

import subprocess
import sys
from pathlib import Path

import pytest

import tacverse_data
from support.source_files import (
    create_force_files,
    create_recording_files,
    create_regression_rows,
    read_rows,
    run_python,
    write_files,
)
from tacverse_data import InvalidArgumentError, Simulation, add, load, prepare, push_store


def test_all_exports_resolve_and_have_docstrings():
    assert [name for name in tacverse_data.__all__ if not getattr(tacverse_data, name).__doc__] == []


def test_audit_is_accessible_after_importing_only_package():
    prepare(write_files("Force_Regression.zip", create_force_files("TacTip")))
    assert run_python("import tacverse_data; print(tacverse_data.audit.audit('tacverse').passed)") == "True\n"


def test_string_is_one_config_name():
    source = write_files("Force_Regression.zip", create_force_files("ViTac") | create_force_files("ViTacTip"))
    assert prepare(source, configs="force-ViTacTip").built == ["force-ViTacTip"]


def test_string_is_one_target_name():
    write_files("frames", create_recording_files(create_regression_rows(range(5))))
    add("frames", task="touch", sensor="Lab", targets="depth")
    assert [row["depth"] for row in read_rows()] == [0, 1, 2, 3, 4]


def test_simulated_true_uses_default_settings(monkeypatch):
    calls = []

    def simulate_release(directory, settings, configs):
        calls.append((settings, configs))
        write_files(directory / "Force_Regression.zip", create_force_files("TacTip"))

    monkeypatch.setattr("tacverse_data.simulator.release.simulate_release", simulate_release)
    assert prepare(simulated=True, configs="force-TacTip").built == ["force-TacTip"]
    assert calls == [(Simulation(), ("force-TacTip",))]


@pytest.mark.parametrize(
    ("call", "expected_message"),
    [
        (lambda: prepare(["a.zip"]), r"sources=\['a.zip'\] is invalid: expected str or Path"),
        (lambda: prepare("a.zip", configs=[1]), r"configs=\[1\] is invalid"),
        (lambda: prepare(simulated={"seed": 1}), "expected Simulation or bool or None"),
        (lambda: add("frames", task="touch", sensor=None), "sensor=None is invalid: expected str"),
        (lambda: add("frames", task="touch", sensor="Lab", dedup="no"), "dedup='no' is invalid"),
        (lambda: load("touch-Lab", fewshot="10"), "fewshot='10' is invalid: expected float or None"),
        (lambda: push_store("tacverse", None), "repo=None is invalid"),
        (lambda: tacverse_data.audit.audit(3), "store=3 is invalid"),
        (lambda: Simulation(presses=3.5), "presses=3.5 is invalid: expected int"),
    ],
)
def test_wrong_argument_type_is_reported_by_parameter_name(call, expected_message):
    with pytest.raises(InvalidArgumentError, match=expected_message):
        call()
    assert not Path("tacverse").exists()


# The script sets `delay=0` on every progress bar, so that even a short build displays its bars.
LOGGING_SCRIPT = """
import logging, tqdm
tqdm.tqdm.__init__ = (lambda init: lambda *args, **kwargs: init(*args, **kwargs | {{"delay": 0}}))(
    tqdm.tqdm.__init__
)
{setup}
import tacverse_data
tacverse_data.prepare("Force_Regression.zip")
"""


def capture_build_stderr(setup):
    write_files("Force_Regression.zip", create_force_files("TacTip"))
    code = LOGGING_SCRIPT.format(setup=setup)
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr


def test_progress_is_printed_by_default():
    stderr = capture_build_stderr("")
    assert "Deduplicating force-TacTip" in stderr
    assert stderr.count("[1/1] force-TacTip: built\n") == 1


def test_warning_level_silences_messages_and_progress_bars():
    assert capture_build_stderr("logging.getLogger('tacverse_data').setLevel(logging.WARNING)") == ""


def test_application_handler_receives_each_message_once():
    stderr = capture_build_stderr("logging.basicConfig(format='application: %(message)s')")
    assert stderr.count("force-TacTip: built") == stderr.count("application: [1/1] force-TacTip: built") == 1

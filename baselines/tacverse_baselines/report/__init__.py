"""The HTML report and its table and figure files. It is built from saved runs, without torch."""

from pathlib import Path

from tacverse_baselines.config import DEFAULT_RUNS_DIRECTORY
from tacverse_baselines.report.loading import load_runs
from tacverse_baselines.report.manifest import replace_report_files
from tacverse_baselines.report.outline import create_sections
from tacverse_baselines.report.page import PAGE_FILENAME, render_report_files
from tacverse_baselines.report.utils import format_count
from tacverse_data.utils.validation import check_arguments

__all__ = ["write_report"]


@check_arguments
def write_report(runs: str | Path = DEFAULT_RUNS_DIRECTORY) -> Path:
    """Write `report.html`, `tables/` and `figures/` for saved runs, replacing the previous report.

    Unfinished and corrupt runs are listed on the page, and excluded from its results.

    Args:
        runs: A directory of runs, or one run directory. The report is written into it.

    Returns:
        The path of `report.html`.

    Raises:
        InvalidArgumentError: If `runs` is not a string or a path.
        TacverseError: If `runs` is not a directory or has no readable run or study, or if the report would
            overwrite a file that it did not write or that was edited since.
    """
    collection = load_runs(Path(runs))
    run_count = format_count(sum(run.finished for run in collection.records), "finished run")
    summary = (
        f"A tacverse report on {run_count}, with {format_count(len(collection.results), 'test result')}."
    )
    replace_report_files(collection.directory, render_report_files(create_sections(collection), summary))
    return collection.directory / PAGE_FILENAME

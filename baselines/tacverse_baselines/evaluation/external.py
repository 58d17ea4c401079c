"""Score a predictions file from any model, with the benchmark's metrics and intervals."""

from collections.abc import Sequence
from pathlib import Path

from tacverse_baselines.config import DEFAULT_CONFIG, DEFAULT_RUNS_DIRECTORY, LabelColumn
from tacverse_baselines.data.labels import create_task
from tacverse_baselines.evaluation.predictions_file import read_predictions
from tacverse_baselines.evaluation.scoring import SplitScorer
from tacverse_baselines.runs.directory import Run, get_library_versions
from tacverse_baselines.runs.records import Evaluation, RunRecord, RunResult
from tacverse_baselines.runs.run_id import sanitize_name
from tacverse_data.constants import DEFAULT_STORE
from tacverse_data.schema import get_task_name
from tacverse_data.store.reader import Store
from tacverse_data.utils.hashing import hash_json
from tacverse_data.utils.validation import check_arguments, normalize_names


@check_arguments
def score(
    predictions: str | Path,
    config: str = DEFAULT_CONFIG,
    *,
    store: str | Path = DEFAULT_STORE,
    label: LabelColumn = "label",
    sources: str | Sequence[str] = (),
    name: str | None = None,
    output: str | Path | None = None,
) -> Evaluation:
    """Score a CSV file of predictions on the test split of `config`.

    Args:
        predictions: A CSV file with the column `sample_id`, and the class name or one column per target.
        config: The config whose test split was predicted.
        store: The store's directory or Hub id.
        label: The class column that was predicted.
        sources: The configs that the model was trained on.
        name: A model name. If given, the scores are saved under `runs/` for the report.
        output: A run directory to save the scores in instead.

    Returns:
        The metrics and their confidence intervals.

    Raises:
        TacverseError: A config is unknown, a cell is invalid, a sample id is missing, repeated or unknown, or
            `output` contains other files.
    """
    opened_store, source_configs = Store.open(store), sorted(normalize_names(sources))
    task = create_task(opened_store, [config], label)
    for source in source_configs:
        opened_store.get_config(source)  # raises for an unknown name
    # A model from another sensor may predict classes that this sensor lacks.
    for other_config, manifest in opened_store.configs.items():
        if task.classes and get_task_name(other_config) == get_task_name(config):
            task = task.add_classes(manifest.task.classes.get(label, ()))
    scorer = SplitScorer(opened_store, config, task)
    predicted_labels = read_predictions(Path(predictions), scorer.sample_ids, task)

    model_name = name or (Path(output).resolve().name if output else Path(predictions).stem)
    run_id = hash_json(["scored", model_name, source_configs, label, opened_store.manifest.simulated])
    record = RunRecord(
        id=run_id,
        name=f"{sanitize_name(model_name)[:60]}-{run_id[:8]}",
        kind="scored",
        backbone=model_name,
        spec={"label": label},
        data={},
        sources=tuple(source_configs),
        simulated=opened_store.manifest.simulated,
    )
    evaluation = scorer.score_predictions(predicted_labels, record)
    if name or output:
        run = Run(output or Path(DEFAULT_RUNS_DIRECTORY, record.name))
        with run.lock(record):
            run.save_record(record)
            scorer.save_evaluation(run, evaluation, predicted_labels, {})
            run.save_result(RunResult(versions=get_library_versions()))
    return evaluation

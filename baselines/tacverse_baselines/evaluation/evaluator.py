"""Evaluate a trained model on the test split of any compatible config."""

from collections.abc import Iterable

import torch
from accelerate import Accelerator

from tacverse_baselines.config import Precision
from tacverse_baselines.data.dataset import FrameDataset
from tacverse_baselines.data.exposure import ExposureTracker
from tacverse_baselines.data.labels import extend_task
from tacverse_baselines.data.loader import create_loader
from tacverse_baselines.evaluation.artifacts import create_evaluation_artifacts
from tacverse_baselines.evaluation.scoring import SplitScorer
from tacverse_baselines.models.precision import resolve_inference_dtype
from tacverse_baselines.models.sources import TrainedModel
from tacverse_baselines.models.tactile_model import TactileModel
from tacverse_baselines.performance.encoder import optimize_encoder
from tacverse_baselines.runs.directory import Run
from tacverse_baselines.runs.model_card import write_model_card
from tacverse_baselines.runs.records import Evaluation, RunRecord
from tacverse_baselines.training.distributed import run_distributed_inference, run_on_main_process
from tacverse_data.errors import require
from tacverse_data.store.reader import Store


class Evaluator:
    """Evaluate `model`, whose run is `record`. `precision` defaults to the run's."""

    def __init__(
        self,
        accelerator: Accelerator,
        model: TactileModel,
        record: RunRecord,
        exposure: ExposureTracker,
        precision: Precision | None = None,
    ) -> None:
        self.accelerator, self.record, self.exposure = accelerator, record, exposure
        self.model = model.to(accelerator.device).eval()
        precision = precision or record.settings.precision
        self.dtype = resolve_inference_dtype(precision, accelerator.device, model.image_size)
        optimize_encoder(model.encoder, accelerator.device, self.dtype)

    @classmethod
    def from_trained(
        cls, accelerator: Accelerator, source: TrainedModel, precision: Precision | None = None
    ) -> Evaluator:
        exposure = ExposureTracker.load(source.directory)
        return cls(accelerator, TactileModel.from_trained(source), source.record, exposure, precision)

    def evaluate_configs(self, store: Store, configs: Iterable[str], run: Run | None) -> list[Evaluation]:
        """Evaluate each config. If a locked `run` is given, save the results there and update its card."""
        evaluations = [self.evaluate_config(store, config, run) for config in configs]
        if run:
            run_on_main_process(self.accelerator, lambda: write_model_card(run))
        return evaluations

    def evaluate_config(self, store: Store, config: str, run: Run | None = None) -> Evaluation:
        model = self.model
        scorer = SplitScorer(store, config, extend_task(model.task, store, config))
        dataset = FrameDataset(store, [scorer.subset], model.image_size)
        self.exposure.check_no_overlap(dataset, config)
        loader = create_loader(dataset, self.accelerator.device)
        features = run_distributed_inference(self.accelerator, model.extract_features, loader, self.dtype)
        with torch.no_grad():
            outputs = model.apply_head(features).cpu()
        require(
            outputs.isfinite().all(), f"{self.record.name} outputs NaN or infinity on {config}. Retrain it."
        )
        predictions = model.task.predict_labels(outputs)
        evaluation = scorer.score_predictions(predictions, self.record)
        if run:
            run_on_main_process(
                self.accelerator,
                lambda: scorer.save_evaluation(
                    run,
                    evaluation,
                    predictions,
                    create_evaluation_artifacts(model, loader, features, self.dtype),
                ),
            )
        return evaluation

"""Check that the optimizations do not reduce accuracy: compare with the reference over several seeds."""

import statistics
import tempfile
from dataclasses import dataclass, replace

import tyro

from benchmarks.reference import train_and_evaluate
from tacverse_baselines import Train, train


@dataclass(frozen=True, kw_only=True)
class ParitySettings(Train):
    """Compare a ViT's test score with the reference implementation's, on one config."""

    seeds: tuple[int, ...] = (42, 43, 44)
    """Each implementation trains once per seed. The reference always uses the default augmentation."""


def train_with_tacverse(spec: Train) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as output_directory:
        return train(replace(spec, output=output_directory)).evaluations[0].metrics


if __name__ == "__main__":
    settings = tyro.cli(ParitySettings)
    specs = [replace(settings, seed=seed, image_size=settings.resolved_image_size) for seed in settings.seeds]
    for name, implementation in (("tacverse", train_with_tacverse), ("reference", train_and_evaluate)):
        results = [implementation(spec) for spec in specs]
        metric = "rmse" if "rmse" in results[0] else "accuracy"
        values = [metrics[metric] for metrics in results]
        summary = f"{statistics.fmean(values):.3f} ± {statistics.stdev(values):.3f}"
        print(f"{name}: {metric} {summary} ({', '.join(f'{value:.3f}' for value in values)})", flush=True)

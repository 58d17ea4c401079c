"""Tables of image counts, for the dataset card and the command line."""

from collections.abc import Callable, Mapping

from tacverse_data.constants import PUBLISHED_TASK_IMAGE_COUNTS, SENSORS
from tacverse_data.schema import SPLITS, UNSPLIT, get_release_task_name, get_sensor_name
from tacverse_data.store.manifest import ConfigManifest

# The header and the rows.
type Table = tuple[list[str], list[list[str]]]


def create_config_table(configs: Mapping[str, ConfigManifest]) -> Table:
    """Return one row per config, with its image counts and the row and trial counts of each split."""
    splits = [
        split for split in (*SPLITS, UNSPLIT) if any(split in config.splits for config in configs.values())
    ]
    header = ["config", "origin", "trial ids", "found", "near-duplicates", "unlisted", "bad"]
    return [*header, *(f"{split} (trials)" for split in splits)], [
        [
            name,
            config.origin,
            "known" if config.trials_known else "unknown",
            *(f"{count:,}" for count in config.counts.model_dump().values()),
            *(
                f"{entry.rows:,} ({entry.trials:,})" if (entry := config.splits.get(split)) else ""
                for split in splits
            ),
        ]
        for name, config in configs.items()
    ]


def create_paper_comparison_table(configs: Mapping[str, ConfigManifest]) -> Table | None:
    """Compare the image counts of the release's configs with the paper's. Returns None if there are none."""
    release_configs = {name: config for name, config in configs.items() if config.origin == "release"}

    def create_rows(get_group: Callable[[str], str], published_counts: Mapping[str, int]) -> list[list[str]]:
        groups = {
            group: [config for name, config in release_configs.items() if get_group(name) == group]
            for group in (*published_counts, *map(get_group, release_configs))
        }
        return [
            [
                group,
                f"{sum(config.counts.found for config in members):,}",
                f"{sum(config.rows for config in members):,}",
                f"{published_counts[group]:,}" if group in published_counts else "",
            ]
            for group, members in groups.items()
        ]

    rows = [
        *create_rows(get_release_task_name, PUBLISHED_TASK_IMAGE_COUNTS),
        *create_rows(get_sensor_name, {name: info.published_image_count for name, info in SENSORS.items()}),
        *create_rows(lambda name: "all", {"all": sum(PUBLISHED_TASK_IMAGE_COUNTS.values())}),
    ]
    return (["release images", "found", "kept", "in the paper"], rows) if release_configs else None

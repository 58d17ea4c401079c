"""Order the report's sections, limit the number of plots, and assign unique file names."""

from dataclasses import replace
from itertools import chain, count

from tacverse_baselines.report.content import Plot, Section, list_items
from tacverse_baselines.report.loading import RunCollection
from tacverse_baselines.report.sections.overview import create_gallery_section, create_missing_section
from tacverse_baselines.report.sections.single_runs import (
    create_pretraining_section,
    create_standalone_sections,
    create_unfinished_section,
)
from tacverse_baselines.report.sections.studies import create_experiment_sections
from tacverse_baselines.report.utils import format_count
from tacverse_baselines.runs.run_id import sanitize_name

MAX_PLOTS = 60


def create_sections(collection: RunCollection) -> list[Section]:
    """Create the sections in page order. Real and simulated results never share a section."""
    experiment_sections = create_experiment_sections(collection.experiments)
    sections = [
        create_missing_section(collection, experiment_sections),
        *(create_unfinished_section(collection, is_simulated) for is_simulated in (False, True)),
        *(create_gallery_section(collection, is_simulated) for is_simulated in (False, True)),
        *(section for _, section in experiment_sections),
        *create_standalone_sections(collection),
        *(create_pretraining_section(collection, is_simulated) for is_simulated in (False, True)),
    ]
    return finalize_sections([section for section in sections if section.items or section.warnings])


def finalize_sections(sections: list[Section]) -> list[Section]:
    """Omit the plots beyond `MAX_PLOTS`, detail plots first, and make anchors and file names unique."""
    plots = sorted(list_items(Plot, sections), key=lambda plot: plot.is_detail)
    omitted_ids = {id(plot) for plot in plots[MAX_PLOTS:]}
    anchors: set[str] = set()
    file_names: set[str] = set()
    finalized = []
    for section in sections:
        # Table and figure files are also used without the page, so they repeat the section's attributes.
        caption_suffix = f" With {section.subtitle}." if section.subtitle else ""
        items = [
            replace(
                item,
                name=_reserve_name(item.name, file_names),
                caption=item.caption + caption_suffix,
                is_simulated=section.is_simulated,
            )
            for item in section.items
            if id(item) not in omitted_ids
        ]
        warnings = list(section.warnings)
        if omitted_count := len(section.items) - len(items):
            warnings.append(
                f"{format_count(omitted_count, 'figure')} omitted: a report has at most {MAX_PLOTS}. "
                "To see more, report on a directory with fewer experiments, or on one run."
            )
        name = _reserve_name(section.name, anchors)
        finalized.append(replace(section, name=name, items=items, warnings=warnings))
    return finalized


def _reserve_name(requested_name: str, used_names: set[str]) -> str:
    """Add and return an unused name that is valid in URLs, LaTeX labels and case-insensitive file systems."""
    stem = sanitize_name(requested_name.lower(), "a-z0-9", "-").strip("-")[-120:].lstrip("-")
    candidates = chain([stem], (f"{stem}-{suffix}" for suffix in count(2)))
    name = next(candidate for candidate in candidates if candidate not in used_names)
    used_names.add(name)
    return name

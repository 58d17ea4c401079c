"""Table contents: scores, seeds, published scores, and the settings that distinguish experiments."""

import statistics

import pytest

from support.fake_runs import (
    FORCE_TASK,
    SHAPE_TASK,
    FakeRunWriter,
    get_displayed_rows,
    load_sections,
    load_tables,
    parse_csv,
)
from tacverse_baselines.report.content import NumericCell, Plot, Table, list_items
from tacverse_baselines.report.outline import MAX_PLOTS
from tacverse_baselines.report.table_formats import format_as_csv, format_as_latex, format_as_markdown
from tacverse_baselines.runs.formatting import SIMULATED_NOTICE, format_number, format_score
from tacverse_baselines.runs.studies import ZERO_SHOT, CellKey
from tacverse_baselines.tasks import ClassificationTask

CONFIGS = ["grip-A", "grip-B"]
GRATING_CONFIGS = ["grating-GelSightMarker", "grating-GelSightNoMarker", "grating-ViTacTip"]


def test_single_seed_row_shows_interval_and_exposure(tmp_path):
    runs = FakeRunWriter(tmp_path).write_matrix_study(CONFIGS)
    within_sensor_row, zero_shot_row, *_ = get_displayed_rows(load_tables(tmp_path)["grip-matrix"])
    assert (zero_shot_row["Source"], zero_shot_row["Target"]) == ("A", "B")
    assert zero_shot_row["F1"] == format_score(runs["grip-A"].evaluations[1], "f1")
    assert zero_shot_row["Saw of the target"] == "nothing"
    assert within_sensor_row["Saw of the target"] == "180 training labels, 60 validation labels"


def test_seeds_are_averaged_on_page_and_separate_in_csv(tmp_path):
    writer = FakeRunWriter(tmp_path, FORCE_TASK)
    evaluations = [writer.write_matrix_study(CONFIGS, seed=seed)["grip-A"].evaluations[1] for seed in (1, 2)]
    tables = load_tables(tmp_path)
    values = [evaluation.metrics["rmse"] for evaluation in evaluations]
    mean, std = format_number(statistics.fmean(values)), format_number(statistics.stdev(values))
    assert get_displayed_rows(tables["grip-matrix"])[1]["RMSE"] == f"{mean} ± {std}"

    rows = parse_csv(format_as_csv(tables["grip-matrix-axes"]))
    rows = [row for row in rows if (row["source"], row["target"], row["axis"]) == ("A", "B", "fy")]
    assert [row["seed"] for row in rows] == ["1", "2"]
    for row, evaluation in zip(rows, evaluations, strict=True):
        assert float(row["r2"]) == evaluation.per_axis["fy"].metrics["r2"]
        assert (float(row["r2_low"]), float(row["r2_high"])) == evaluation.per_axis["fy"].intervals["r2"]


@pytest.mark.parametrize(("task", "metric_name"), [(FORCE_TASK, "RMSE"), (SHAPE_TASK, "Accuracy")])
def test_best_backbone_is_bold(tmp_path, task, metric_name):
    writer = FakeRunWriter(tmp_path, task)
    runs = {
        CellKey(source="grip-A", target="grip-A", method=name): writer.write_run(
            name, "grip-A", {"grip-A": error_level}
        )
        for name, error_level in {"worse": 0.9, "better": 0.1}.items()
    }
    writer.write_study("representation", "representation", runs)
    table = load_tables(tmp_path)["grip-representation"]
    assert metric_name in table.title
    is_bold = {heading: cell.is_bold for heading, cell in table.rows[0].items() if heading != "Sensor"}
    assert is_bold == {"worse": False, "better": True}


def test_experiment_subtitles_list_differing_settings(tmp_path):
    FakeRunWriter(tmp_path).write_matrix_study(CONFIGS, lr=0.001)
    FakeRunWriter(tmp_path).write_matrix_study(CONFIGS, lr=0.01)
    sections = load_sections(tmp_path).values()
    assert sorted(section.subtitle for section in sections) == ["lr 0.001", "lr 0.01"]
    assert all(section.subtitle in format_as_latex(list_items(Table, [section])[0]) for section in sections)

    FakeRunWriter(tmp_path, row_count=48).write_matrix_study(CONFIGS, seed=2, lr=0.01)
    subtitles = {section.subtitle for section in load_sections(tmp_path).values()}
    assert len(subtitles) == 3
    assert all("data " in subtitle for subtitle in subtitles)


def test_standalone_runs_list_differing_settings_and_have_plots_only_if_task_has_no_study(tmp_path):
    writer = FakeRunWriter(tmp_path)
    for lr in (0.1, 0.2):
        writer.write_run(f"lr-{lr}", "grip-A", {"grip-A": 0.2}, lr=lr)
    section = load_sections(tmp_path)["grip-runs"]
    assert [(row["Run"], row["Settings"]) for row in get_displayed_rows(section.items[0])] == [
        ("lr-0.1", "lr 0.1"),
        ("lr-0.2", "lr 0.2"),
    ]
    assert len(list_items(Plot, [section])) == 2

    writer.write_matrix_study(CONFIGS)
    assert load_sections(tmp_path)["grip-runs"].items[0].rows == section.items[0].rows
    assert not list_items(Plot, [load_sections(tmp_path)["grip-runs"]])


def test_plot_limit_omits_diagnostics_before_heatmaps_and_adds_warning(tmp_path):
    for epochs in range(MAX_PLOTS // 2):
        FakeRunWriter(tmp_path, row_count=6, trial_count=3).write_matrix_study(["grip-A"], epochs=epochs)
    sections = load_sections(tmp_path).values()
    plots = list_items(Plot, sections)
    assert len({plot.name for plot in plots}) == MAX_PLOTS
    assert {plot.title for plot in plots} == {"Grip: Accuracy", "Grip: F1"}
    assert all("1 figure omitted" in section.warnings[0] for section in sections)


def test_tasks_that_differ_only_in_case_have_distinct_file_names(tmp_path):
    FakeRunWriter(tmp_path).write_run("uppercase", "Grip-A", {"Grip-A": 0.1})
    FakeRunWriter(tmp_path).write_run("lowercase", "grip-A", {"grip-A": 0.1})
    assert set(load_tables(tmp_path)) == {"grip-runs", "grip-runs-2"}


def test_only_simulated_tables_are_marked_in_every_format(tmp_path):
    FakeRunWriter(tmp_path, origin="simulated").write_run("fake", "grip-A", {"grip-A": 0.1})
    FakeRunWriter(tmp_path).write_run("real", "grip-A", {"grip-A": 0.1})
    tables = {table.rows[0]["Run"]: table for table in load_tables(tmp_path).values()}
    for format_table in (format_as_latex, format_as_markdown):
        assert "not TacVerse results" in format_table(tables["fake"])
        assert "imulated" not in format_table(tables["real"])
    assert SIMULATED_NOTICE in format_as_latex(tables["fake"])
    assert [parse_csv(format_as_csv(tables[run]))[0]["data"] for run in ("fake", "real")] == [
        "simulated",
        "real",
    ]


def test_results_on_release_data_are_compared_with_published_scores(tmp_path):
    writer = FakeRunWriter(tmp_path, origin="release")
    runs = writer.write_matrix_study(GRATING_CONFIGS, "grating", "source", image_size=224)
    table = load_tables(tmp_path)["grating-published"]
    rows = get_displayed_rows(table)
    assert [(row["Source"], row["Target"], row["Published"], row["Taken from"]) for row in rows] == [
        ("GelSightMarker", "GelSightMarker", "0.903", "the paper's text"),
        ("GelSightMarker", "GelSightNoMarker", "0.248", "the paper's text"),
        ("GelSightMarker", "ViTacTip", "0.041", "public summaries of the paper"),
    ]
    assert rows[2]["Ours"] == format_score(runs[GRATING_CONFIGS[0]].evaluations[2], "accuracy")
    assert "settings are the paper's" in table.caption


def test_published_backbones_are_matched_by_name(tmp_path):
    writer, config = FakeRunWriter(tmp_path, FORCE_TASK, "release"), "force-GelSightMarker"
    runs = {
        CellKey(source=config, target=config, method=name): writer.write_run(name, config, {config: 0.1})
        for name in ("vit-mae", "vit-mini", "resnet18")
    }
    writer.write_study("representation", "representation", runs, mae={"epochs": 8, "model": "vit-random"})
    table = load_tables(tmp_path)["force-representation-published"]
    assert [row["Published"] for row in get_displayed_rows(table)] == ["0.158", "0.241"]
    assert "not the paper's (mae epochs 8)" in table.caption


def test_published_table_caption_lists_settings_that_differ_from_paper(tmp_path):
    writer = FakeRunWriter(tmp_path, origin="release")
    writer.write_matrix_study(GRATING_CONFIGS, "grating", "source", model="resnet18", epochs=3)
    assert "not the paper's (epochs 3; model resnet18)" in load_tables(tmp_path)["grating-published"].caption


@pytest.mark.parametrize(
    ("writer_options", "study_name"),
    [
        ({"origin": "simulated"}, "grating"),
        ({"origin": "added"}, "grating"),
        (
            {"origin": "release", "task": ClassificationTask(column="pattern", classes=("dot", "line"))},
            "grating",
        ),
        ({"origin": "release"}, "matrix"),
    ],
)
def test_published_scores_are_omitted_for_other_data_labels_or_studies(tmp_path, writer_options, study_name):
    FakeRunWriter(tmp_path, **writer_options).write_matrix_study(GRATING_CONFIGS, study_name)
    (table,) = load_tables(tmp_path).values()
    assert "Published" not in table.rows[0]


def test_published_scores_are_omitted_for_custom_source_with_release_sensor_name(tmp_path):
    source, target, _ = GRATING_CONFIGS
    run = FakeRunWriter(tmp_path).write_run("custom", source, {source: 0.1})
    release_writer = FakeRunWriter(tmp_path, origin="release")
    release_writer.write_evaluation(run, target, 0.5)
    release_writer.write_study(
        "grating", "source", {CellKey(source=source, target=target, method=ZERO_SHOT): run}
    )
    assert set(load_tables(tmp_path)) == {"grating", "grating-runs"}


def test_special_characters_are_escaped_in_every_format():
    names = ["=1+1", r"$a_b$ 50% \input{x} & #1", "[x]|<b>--y", "圆柱\x1b"]
    rows = [{"Name": name, "Score": NumericCell("-0.5 [-1, 0]", is_bold=True)} for name in names]
    table = Table("t", "R² of a_b", "", rows, [{"name": names[0], "score": -0.5}])

    assert parse_csv(format_as_csv(table)) == [{"name": "'=1+1", "score": "-0.5", "data": "real"}]
    assert r"| \[x\]\|\<b\>--y |" in format_as_markdown(table)
    latex = format_as_latex(table)
    assert r"\$a\_b\$ 50\% \textbackslash{}input\{x\} \& \#1 & \textbf{$-$0.5}" in latex
    assert "\n" + r"{[}x{]}\textbar{}\textless{}b\textgreater{}-{}-y &" in latex
    assert r"圆柱\textbackslash{}x1b" in latex
    assert r"\caption{R\textsuperscript{2} of a\_b.}" in latex

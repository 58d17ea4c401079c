"""The dataset card, and escaping of user-provided text."""

import html
from pathlib import Path

import pytest
from huggingface_hub import DatasetCard
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from support.source_files import (
    ADD_COMMAND,
    create_classification_rows,
    create_force_files,
    create_recording_files,
    run_python,
    write_files,
)
from tacverse_data.utils.text import escape_markdown, format_markdown_table

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def test_repository_card_matches_template():
    card = Path(__file__).parents[3] / "dataset_card.md"
    generated = run_python("import runpy; runpy.run_module('tacverse_data.store.card', run_name='__main__')")
    assert card.read_text("utf-8") == generated, "Run `python -m tacverse_data.store.card > dataset_card.md`."


def test_license_and_credit_apply_only_to_release_configs(tacverse):
    write_files("frames", create_recording_files(create_classification_rows()))
    tacverse(*ADD_COMMAND, "--store", "custom")
    custom_card = DatasetCard.load("custom/README.md")
    assert custom_card.data.license is None
    assert not any(text in custom_card.text for text in ("CC BY", "Khurana"))

    tacverse("prepare", write_files("Force_Regression.zip", create_force_files("ViTacTip")))
    assert DatasetCard.load("tacverse/README.md").data.license == "cc-by-4.0"

    tacverse(*ADD_COMMAND)
    mixed_card = DatasetCard.load("tacverse/README.md")
    assert mixed_card.data.license is None
    assert all(text in mixed_card.text for text in ("CC BY 4.0", "Khurana", "grants no license"))


@pytest.mark.parametrize(
    "label", ["<img src=x>", "[a](http://b)", "{{ 7 * 7 }}", "*a* `b` _c_ ~~d~~", "a | b &amp; c\\"]
)
def test_labels_are_escaped_in_card(tacverse, label):
    write_files("frames", create_recording_files(create_classification_rows([label, "plain"])))
    tacverse(*ADD_COMMAND)
    assert html.escape(label, quote=False) in MARKDOWN.render(DatasetCard.load("tacverse/README.md").text)


def test_control_characters_are_escaped_in_terminal_output(tacverse):
    write_files(
        "frames",
        create_recording_files(create_classification_rows(["\x1b[2Jball"], trial_count=2))
        | {"\x1b[2J.txt": "x"},
    )
    assert "\x1b" not in tacverse(*ADD_COMMAND, fails=True).stderr
    write_files("frames", create_recording_files(create_classification_rows(["\x1b[2Jball"])))
    assert "\\x1b[2J.txt" in tacverse(*ADD_COMMAND).stdout


@given(st.text("ab _*`[]()<>|&#~!\\:/.", min_size=1).map(str.strip).filter(bool))
def test_escaped_markdown_renders_as_original_text(text):
    expected_html = html.escape(text, quote=False)
    assert MARKDOWN.renderInline(escape_markdown(text)) == expected_html
    assert f"<td>{expected_html}</td>" in MARKDOWN.render(format_markdown_table(["a", "b"], [[text, "x"]]))

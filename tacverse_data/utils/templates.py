"""Jinja templates for Markdown."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from tacverse_data.utils.text import escape_markdown


def create_markdown_environment(package: str) -> Environment:
    """Load templates from `templates/` in `package`. Values are escaped unless they are marked `safe`."""
    return Environment(
        loader=PackageLoader(package),
        undefined=StrictUndefined,
        finalize=lambda value: value if hasattr(value, "__html__") else escape_markdown(value),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )

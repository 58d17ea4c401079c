"""The sections, tables and plots of a report, independent of the output format."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from matplotlib.figure import Figure

EXPOSURE_HEADING = "Saw of the target"


@dataclass(frozen=True)
class NumericCell:
    """A table cell with a score. Any interval or standard deviation follows the first space of `text`."""

    text: str
    is_bold: bool = False

    def __str__(self) -> str:
        return self.text


type Row = dict[str, str | NumericCell]  # keyed by heading
type CsvRecord = dict[str, object]  # keyed by column name


@dataclass(frozen=True)
class Item:
    """A table or plot.

    Attributes:
        name: The stem of its file names.
        title: Its title on the page and in table files.
        caption: The text that explains it.
        is_detail: A detail table is collapsed on the page. Detail plots are omitted first at the plot limit.
        is_simulated: Whether it shows results on simulated data.
    """

    name: str
    title: str
    caption: str
    is_detail: bool = field(default=False, kw_only=True)
    is_simulated: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class Table(Item):
    rows: list[Row]  # formatted for display; there is at least one, and all have the same headings
    records: list[CsvRecord]  # the unrounded values

    @property
    def numeric_headings(self) -> set[str]:
        return {name for row in self.rows for name, cell in row.items() if isinstance(cell, NumericCell)}


@dataclass(frozen=True)
class Plot(Item):
    draw: Callable[[Figure], None]  # must be picklable: it is called in a worker process


@dataclass(frozen=True)
class Section:
    name: str  # the HTML anchor
    title: str
    subtitle: str = ""  # distinguishes sections with the same title
    text: str = ""
    warnings: Sequence[str] = ()
    items: Sequence[Item] = ()
    is_simulated: bool = False


def list_items[ItemType: Item](item_class: type[ItemType], sections: Iterable[Section]) -> list[ItemType]:
    return [item for section in sections for item in section.items if isinstance(item, item_class)]

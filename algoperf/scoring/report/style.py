"""How figures look, and how they are saved. Each is one column of a paper wide."""

import contextlib
import io
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from algoperf.scoring.layout import printable

INK, FAINT = "#1c2430", "#68727f"
# From Paul Tol's schemes, which readers with colour blindness can tell apart.
COLOURS = (
    "#0077bb", "#cc3311", "#009988", "#ee7733", "#aa4499", "#33bbee", "#999933", "#332288",
    "#661100",  # Nine, so that each workload of a flavor has its own.
)  # fmt: skip
DASHES = ("solid", "dashed", "dotted")
WIDTH = 3.4  # Inches.
SETTINGS: dict[Any, Any] = {
    "font.size": 9,
    # It comes with matplotlib, suits a paper's Times, and embeds three times as fast as DejaVu.
    "font.family": "serif",
    "font.serif": ["STIXGeneral", "Times New Roman", "Liberation Serif"],
    "text.color": INK,
    "text.parse_math": False,  # A name with dollar signs is text.
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.edgecolor": FAINT,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e9ecf0",
    "grid.linewidth": 0.5,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "lines.linewidth": 1.1,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Many venues refuse Type 3 fonts.
    "svg.fonttype": "none",
    "svg.hashsalt": "algoperf",  # With no dates either, equal logs give equal files.
}


class Pen(NamedTuple):
    colour: str
    dash: Any

    @property
    def line(self) -> dict[str, Any]:
        return {"color": self.colour, "linestyle": self.dash}


def pens(names: Iterable[str]) -> dict[str, Pen]:
    count = len(COLOURS)
    return {
        name: Pen(COLOURS[index % count], DASHES[index // count % len(DASHES)])
        for index, name in enumerate(names)
    }


@contextlib.contextmanager
def house_style() -> Iterator[None]:
    """Figures are drawn and saved in here, whatever the user's own settings are."""
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(SETTINGS)
        # The page draws such names in the browser's fonts, and the PDF draws a box.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def panel(
    title: str, x: str, y: str, size: tuple[float, float] = (WIDTH, 2.45), left: float = 0.62
) -> tuple[Figure, Axes]:
    """The margins are fixed, in inches: working them out would take longer than the drawing."""
    figure, (width, height) = Figure(size), size
    axes = figure.add_axes(
        (left / width, 0.4 / height, 1 - (left + 0.14) / width, 1 - 0.66 / height)
    )
    axes.set(title=shorten(title, 42), xlabel=shorten(x, 48), ylabel=y)
    axes.xaxis.set_label_coords(0.5, -0.23 / (height - 0.66))
    axes.yaxis.set_label_coords(-(left - 0.15) / (width - left - 0.14), 0.5)
    axes.locator_params(nbins=5)
    return figure, axes


def add_legend(figure: Figure, named: Mapping[str, Pen], **where: Any) -> None:
    lines = [Line2D([], [], **pen.line) for pen in named.values()]
    figure.legend(lines, [shorten(name, 40) for name in named], **where)


def legend_alone(named: Mapping[str, Pen]) -> Figure:
    """For a paper, to stand beside panels that share it."""
    figure = Figure((2 * WIDTH, 0.2))
    add_legend(figure, named, loc="center", ncols=4)
    return figure


def shorten(text: str, most: int) -> str:
    """Cuts the middle, since names tend to differ at their ends."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2) + 1 :]}"


def save(figure: Figure, kind: str) -> bytes:
    """`kind` is "pdf" or "svg". The canvas grows to hold a legend."""
    file, undated = io.BytesIO(), {"CreationDate" if kind == "pdf" else "Date": None}
    box = "tight" if figure.legends else None
    figure.savefig(file, format=kind, metadata=undated, bbox_inches=box, pad_inches=0.04)
    return file.getvalue()

"""Lists what a matplotlib figure shows, leaving out how a machine draws it."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

from axon_nb.prompt.content import is_a

_DRAWN = {
    "lines": ("get_xydata", "get_linestyle", "get_marker", "get_drawstyle"),
    "images": ("get_array", "get_extent", "get_clim"),
    "collections": ("get_offsets", "get_array", "get_sizes"),
    "patches": ("get_facecolor", "get_hatch"),
    "texts": ("get_text",),
}


def figure_of(value: Any) -> Any:
    """Return the figure that a figure, axes, artist or seaborn grid belongs to, or None."""
    if is_a(value, "numpy", "ndarray") and value.dtype == object and value.size:
        value = value.flat[0] if is_a(value.flat[0], "matplotlib.axes", "Axes") else None
    if is_a(value, "matplotlib.artist", "Artist") or is_a(value, "seaborn.axisgrid", "_BaseGrid"):
        return value.figure and value.figure.figure
    return None


def plotted(figure: Any) -> Iterator[Any]:
    """Yield a figure's data and text, but not layout, fonts or automatic ticks, which vary by machine."""
    yield list(_artists(figure))
    for legend in figure.legends:
        yield [text.get_text() for text in legend.get_texts()]
    for part in figure.subfigs:
        yield list(plotted(part))
    for axes in figure.axes:
        yield from _axes(axes)


def _axes(axes: Any) -> Iterator[Any]:
    yield [axes.name, *(axes.get_title(side) for side in ("left", "center", "right"))]
    for letter in "xyz":
        if axis := getattr(axes, f"{letter}axis", None):
            yield [axis.get_label_text(), axis.get_scale(), bool(axis.get_inverted())]
            if not getattr(axes, f"get_autoscale{letter}_on")():
                yield _rounded(axis.get_view_interval())
            if type(axis.get_major_locator()).__name__ in ("FixedLocator", "StrCategoryLocator"):
                yield [label.get_text() for label in axis.get_ticklabels()]
    if legend := axes.get_legend():
        yield [text.get_text() for text in (legend.get_title(), *legend.get_texts())]
    # A colour bar is redrawn from the plot that it explains.
    if not hasattr(axes, "_colorbar"):
        yield from _artists(axes)
    for table in axes.tables:
        yield {place: cell.get_text().get_text() for place, cell in table.get_celld().items()}
    for inset in axes.child_axes:
        # A secondary axis has labels only.
        yield from _axes(inset) if hasattr(inset, "get_title") else (inset.get_xlabel(), inset.get_ylabel())


def _artists(parent: Any) -> Iterator[Any]:
    for group, getters in _DRAWN.items():
        for artist in getattr(parent, group, ()):
            if artist.get_visible():
                yield [group, *map(_rounded, _content(group, artist, getters))]


def _content(group: str, artist: Any, getters: tuple[str, ...]) -> Iterator[Any]:
    # Drawing a 3D artist overwrites its 2D data with a projection.
    solid = ("_verts3d", "_offsets3d", "_segments3d", "_segment3d", "_faces", "_vec")
    if points := [getattr(artist, name) for name in solid if hasattr(artist, name)]:
        yield from points[0]
        return
    yield from (getattr(artist, getter)() for getter in getters if hasattr(artist, getter))
    if group == "lines":
        yield import_module("matplotlib.colors").to_hex(artist.get_color())
    if group == "texts" and artist.axes:
        yield getattr(artist, "xy", None) or artist.get_unitless_position()
    elif group == "patches":
        yield artist.get_patch_transform().transform(artist.get_path().vertices)
    elif group == "collections":
        if hasattr(artist, "get_coordinates"):
            yield artist.get_coordinates()
        elif hasattr(artist, "U"):  # Arrows get their shapes when drawn.
            yield from (artist.U, artist.V)
        else:
            yield from (path.vertices for path in artist.get_paths())
        if artist.get_array() is None:
            yield artist.get_facecolor()
    if group in ("images", "collections") and artist.get_array() is not None:
        yield artist.get_cmap().name


def _rounded(value: Any) -> Any:
    """Round to eight digits of the data's range: finer than a pixel, coarser than a maths library's error."""
    import numpy as np

    if value is None or isinstance(value, str):
        return value
    array = np.ma.asarray(value)
    if array.dtype.kind not in "fiub":
        return str(value) if array.dtype.kind == "U" else type(value).__name__
    numbers = np.ma.filled(array.astype(float), np.nan)
    if numbers.ndim == 2 and numbers.shape[1] == 2:
        return [_rounded(column) for column in numbers.T]
    finite = numbers[np.isfinite(numbers)]
    scale = max(np.ptp(finite), np.abs(finite).max() * 1e-4) if finite.size else 0
    if not scale > 1e-290:
        return numbers
    power = int(np.floor(np.log10(scale) + 1e-6)) - 7
    return [power, np.rint(numbers / 10.0**power + 1e-3) + 0.0]

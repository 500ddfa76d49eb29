"""GeoJSON as an SVG picture, with no tiles. Longitude is scaled for the middle latitude."""

import json
import math
from collections.abc import Iterator
from typing import Any

from axon_nb.views.page import escape

WIDTH, HEIGHT, MARGIN = 640, 360, 36
MAX_LABELS = 40

Point = tuple[float, float]
Shape = tuple[str, list[list[Point]], str]
"""A Point, LineString or Polygon, its lines or rings, and its label."""

_PAINT = {
    "Polygon": 'fill="#1976d2" fill-opacity=".2" fill-rule="evenodd" stroke="#1976d2" stroke-width="1.2"',
    "LineString": 'fill="none" stroke="#d9822b" stroke-width="2.5"',
    "Point": 'stroke="#d32f2f" stroke-width="9"',
}


def svg(text: str) -> str:
    """Draw GeoJSON text as SVG. Anything else raises one of `artifacts.CONTENT_ERRORS`."""
    shapes = list(_shapes(json.loads(text), ""))
    points = [point for _, lines, _ in shapes for line in lines for point in line]
    out = [f'<rect width="{WIDTH}" height="{HEIGHT}" fill="#f3f6f9"/>']
    out += _svg_elements(shapes, points) if points else [_label((WIDTH / 2, HEIGHT / 2), "No features")]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}"'
        f' viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="12"'
        f' stroke-linecap="round" stroke-linejoin="round">{"".join(out)}</svg>'
    )


def _svg_elements(shapes: list[Shape], points: list[Point]) -> Iterator[str]:
    """Yield the paths, labels and extent of the shapes, scaled so that all `points` fit."""
    xs, ys = zip(*points, strict=True)
    west, east, south, north = min(xs), max(xs), min(ys), max(ys)
    in_degrees = max(-south, north) <= 90 and max(-west, east) <= 360
    narrow = max(0.05, math.cos(math.radians((south + north) / 2))) if in_degrees else 1
    scale = min(
        (WIDTH - 2 * MARGIN) / max((east - west) * narrow, 1e-6),
        (HEIGHT - 2 * MARGIN) / max(north - south, 1e-6),
    )

    def place(point: Point) -> Point:
        x, y = point[0] - (west + east) / 2, point[1] - (south + north) / 2
        return round(WIDTH / 2 + x * narrow * scale, 1), round(HEIGHT / 2 - y * scale, 1)

    labels: dict[str, Point] = {}
    for kind, lines, label in sorted(shapes, key=lambda shape: list(_PAINT).index(shape[0])):
        placed = [list(map(place, line)) for line in lines if line]
        end = "" if kind == "LineString" else "z"
        path = "".join("M" + " ".join(f"{x:g},{y:g}" for x, y in line) + end for line in placed)
        yield f'<path d="{path}" {_PAINT[kind]}/>'
        if label and placed:
            labels.setdefault(label, _middle(placed[0]))
    if len(labels) <= MAX_LABELS:
        yield from (_label((x, y - 9), label) for label, (x, y) in labels.items())
    extent = f"{west:.6g}, {south:.6g} to {east:.6g}, {north:.6g}"
    yield f'<text x="8" y="{HEIGHT - 8}" fill="#667" font-size="10">{extent}</text>'


def _middle(line: list[Point]) -> Point:
    return sum(x for x, _ in line) / len(line), sum(y for _, y in line) / len(line)


def _label(at: Point, label: str) -> str:
    x, y = at
    text = escape("".join(filter(str.isprintable, label[:40])))
    paint = 'text-anchor="middle" fill="#223" stroke="#f3f6f9" stroke-width="3" paint-order="stroke"'
    return f'<text x="{x:.0f}" y="{y:.0f}" {paint}>{text}</text>'


def _shapes(node: Any, label: str) -> Iterator[Shape]:
    """Flatten a GeoJSON object into single points, lines and polygons."""
    kind = node["type"]
    if kind == "Feature":
        facts = {str(key).lower(): value for key, value in (node.get("properties") or {}).items()}
        label = str(facts.get("name") or facts.get("title") or facts.get("label") or "")
        yield from _shapes(node["geometry"], label) if node.get("geometry") else ()
    elif kind in ("FeatureCollection", "GeometryCollection"):
        for part in node["features" if kind == "FeatureCollection" else "geometries"]:
            yield from _shapes(part, label)
    elif (single := kind.removeprefix("Multi")) not in _PAINT:
        raise ValueError(kind)
    else:
        for part in filter(None, node["coordinates"] if single != kind else [node["coordinates"]]):
            lines = part if single == "Polygon" else [part] if single == "LineString" else [[part]]
            yield single, [list(map(_point, line)) for line in lines], label


def _point(position: Any) -> Point:
    x, y = map(float, position[:2])
    if not (abs(x) < 1e12 and abs(y) < 1e12):
        raise ValueError(position)
    return x, y

"""One bar chart as SVG. It has no background, and its colours show on white and on black alike."""

from html import escape

_WIDTH, _LEFT, _RIGHT = 760, 170, 110
_BAR, _BETWEEN_GROUPS, _TOP = 19, 14, 58
_INK = "#768390"
_COLOURS = ("#2f81f7", "#c9822b", "#8b949e")
_LONGEST = 3  # In multiples of the reference. A longer bar is cut, and ends in a point.


def draw(title: str, series: list[str], groups: dict[str, dict[str, float]], reference: str) -> str:
    """`groups` holds microseconds by series. Each group's bars are scaled to its `reference`."""
    unit = (_WIDTH - _LEFT - _RIGHT) / _LONGEST
    colours = dict(zip(series, _COLOURS, strict=False))
    shapes = [_text(0, 16, title, 'font-weight="600" font-size="15"')]
    for at, (name, colour) in enumerate(colours.items()):
        x = _LEFT + 120 * at
        shapes += [f'<rect x="{x}" y="31" width="12" height="12" fill="{colour}"/>', _text(x + 18, 42, name)]
    y = _TOP
    for label, values in groups.items():
        shapes.append(_text(_LEFT - 12, y + _BAR * len(values) // 2 + 3, label, 'text-anchor="end"'))
        for name in filter(values.__contains__, series):
            ratio = values[name] / values[reference]
            length, height = round(min(ratio, _LONGEST) * unit), _BAR - 3
            end = f"l8 {height / 2:g}l-8 {height / 2:g}" if ratio > _LONGEST else f"v{height}"
            shapes.append(f'<path d="M{_LEFT} {y}h{length}{end}h-{length}z" fill="{colours[name]}"/>')
            shapes.append(_text(_LEFT + length + 14, y + 13, f"{values[name]:,.0f} µs"))
            y += _BAR
        y += _BETWEEN_GROUPS
    note = f"Each group is scaled to {reference}. A pointed bar is cut at {_LONGEST} times that."
    shapes.append(_text(_LEFT, y + 6, note, 'font-size="12"'))
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" viewBox="0 0 {_WIDTH} {y + 14}" '
        f'role="img" font-family="system-ui, sans-serif" font-size="13" fill="{_INK}">'
    )
    return "\n".join([opening, f"<title>{escape(title)}</title>", *shapes, "</svg>\n"])


def _text(x: int, y: int, words: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}"{style and " " + style}>{escape(words)}</text>'

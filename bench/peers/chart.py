"""Draws the leads as bars."""

from __future__ import annotations

import statistics
from collections.abc import Mapping
from html import escape

TOP, ROW, BAR = 58, 22, 14
MARGIN, LONGEST_BAR, ROOM_FOR_FIGURE, LETTER = 16, 420, 48, 7.2
AHEAD, BEHIND, INK, FAINT = "#2f6fb3", "#c2553f", "#1f2328", "#656d76"


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def draw(leads: Mapping[str, float], conditions: str) -> str:
    """An SVG file. It has its own background, so that it can be read on a dark page."""
    left = MARGIN + round(LETTER * max(map(len, leads))) + 8
    width = left + LONGEST_BAR + ROOM_FOR_FIGURE + MARGIN
    bottom = TOP + ROW * len(leads)
    height = bottom + 30
    unit = LONGEST_BAR / max(1, *leads.values())
    mean = statistics.geometric_mean(leads.values())
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="{INK}">',
        f'<rect width="{width}" height="{height}" rx="6" fill="white"/>',
        text(
            MARGIN, 26, "Speed of opreg over the fastest peer", 'font-size="15" font-weight="bold"'
        ),
        text(MARGIN, 44, f"Geometric mean {mean:.2f}. {conditions}", f'fill="{FAINT}"'),
    ]
    for row, name in enumerate(sorted(leads, key=leads.__getitem__, reverse=True)):
        lead, y = leads[name], TOP + ROW * row + (ROW - BAR) // 2
        parts += [
            text(left - 8, y + 11, name, 'text-anchor="end"'),
            f'<rect x="{left}" y="{y}" width="{lead * unit:.1f}" height="{BAR}" '
            f'fill="{AHEAD if lead >= 1 else BEHIND}"/>',
            text(left + max(lead, 1) * unit + 6, y + 11, f"{lead:.2f}"),
        ]
    parts += [
        f'<path d="M{left + unit:.1f} {TOP}V{bottom + 4}" stroke="{INK}" stroke-dasharray="3 3"/>',
        text(left + unit, bottom + 18, "fastest peer", f'text-anchor="middle" fill="{FAINT}"'),
        "</svg>\n",
    ]
    return "\n".join(parts)

"""The race's ratios as a bar chart."""

from pathlib import Path

LEFT, WIDTH, ROW = 110, 460, 24


def draw(ratios: dict[str, float], path: Path) -> None:
    scale, height = WIDTH / max(*ratios.values(), 1), ROW * (len(ratios) + 2)
    parts = [
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="17">Speed of traced tracewright; the line is the fastest peer</text>',
    ]
    for row, (name, ratio) in enumerate(ratios.items(), 1):
        top, length = row * ROW + 6, ratio * scale
        parts += [
            f'<text x="{LEFT - 8}" y="{top + 14}" text-anchor="end">{name}</text>',
            f'<rect x="{LEFT}" y="{top}" width="{length:.0f}" height="18" fill="#3b76af"/>',
            f'<text x="{LEFT + max(length, scale) + 6:.0f}" y="{top + 14}">{ratio:.2f}x</text>',
        ]
    parts.append(f'<path d="M{LEFT + scale:.0f} {ROW}V{height - 12}" stroke="black" stroke-dasharray="4 3"/>')
    size = f'width="{LEFT + WIDTH + 60}" height="{height}" font-family="sans-serif" font-size="13"'
    path.write_text("\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"]))

"""Text for drawings, which cannot wrap or clip it by themselves."""

from unicodedata import east_asian_width

_NARROW, _WIDE = 6.7, 12.5  # Pixels for one character at the drawings' font size.


def width(text: str) -> float:
    return sum(_WIDE if east_asian_width(char) in "WF" else _NARROW for char in text)


def fitted(text: str, room: float) -> str:
    """One line of `text`, ending in an ellipsis if it is wider than `room`."""
    line = " ".join(text.split())[: int(room)]
    if width(line) <= room:
        return line
    used = _WIDE
    for place, char in enumerate(line):
        if (used := used + width(char)) > room:
            return line[:place].rstrip() + "…"
    return line


def confidence(value: float) -> str:
    """A vote is never certain, so it is not rounded up to 1."""
    return "above 0.99" if 0.995 <= value <= 1 else f"{value:.2f}"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:,.1f} min"

"""Markdown tables. A figure that misses its target is in bold."""

from collections.abc import Callable, Iterable, Sequence

Row = list[str]


def table(headings: Sequence[str], rows: Iterable[Row]) -> str:
    lines = [list(headings), ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def percent(value: float) -> str:
    digits = 2 if abs(value) < 0.01 else 1 if abs(value) < 0.1 else 0
    return f"{100 * value:,.{digits}f}%"


def judged(text: str, met: bool) -> str:
    return text if met else f"**{text}**"


def at_most(value: float, limit: float, show: Callable[[float], str] = percent) -> str:
    return f"{judged(show(value), value <= limit)} (≤ {show(limit)})"


def share(flags: Iterable[bool], least: float, what: str) -> str:
    """How many of the flags are true, against the share that should be."""
    found = list(flags)
    met = sum(found) >= least * len(found) - 1e-9
    return f"{judged(f'{sum(found)} of {len(found)}', met)} {what} (≥ {least:.0%})"

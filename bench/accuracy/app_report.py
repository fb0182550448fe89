"""The applications' tables. No answer counts against ecost in every row that judges an answer."""

import math
from collections.abc import Callable, Iterator
from statistics import median

from app_cases import MEMORY, TIME, Case, left_out
from tables import Row, at_most, judged, percent, share, table

DEFAULT_BUDGET = 60
LONG_RUN = 120
NAMES = {TIME: "time", MEMORY: "peak memory"}


def median_error(cases: list[Case], pick: Callable[[Case], dict[str, float]], name: str) -> float:
    return median(abs(case.error(pick(case), name)) for case in cases)


def peer(cases: list[Case], pick: Callable[[Case], dict[str, float]], name: str) -> str:
    """A peer's median error where it has an answer."""
    found = [case for case in cases if name in pick(case)]
    if not found:
        return ""
    return percent(median_error(found, pick, name)) + f" on {len(found)}" * (
        len(found) < len(cases)
    )


def error_row(cases: list[Case], name: str, limit: float) -> Row:
    ours = at_most(median_error(cases, lambda case: case.ecost, name), limit)
    if name == TIME and (both := [case for case in cases if case.plain]):
        mine, plain = (
            median_error(both, lambda c: c.ecost, name),
            median_error(both, lambda c: c.plain, name),
        )
        ours += (
            ", below the plain method's" if mine < plain else ", **not below the plain method's**"
        )
    peers = peer(cases, lambda c: c.plain, name), peer(cases, lambda c: c.extrap, name)
    return [f"median error of {NAMES[name]}", ours, *peers]


def request_row(
    cases: list[Case], what: str, test: Callable[[Case, str], bool], least: float
) -> Row:
    both = share((test(case, TIME) and test(case, MEMORY) for case in cases), least, "in both")
    each = ", ".join(
        f"{sum(test(case, name) for case in cases)} in {NAMES[name]}" for name in NAMES
    )
    return [f"the request is {what}", f"{both}; {each}"]


def interval_rows(cases: list[Case]) -> Iterator[Row]:
    held = share((case.stretch(TIME) <= 1 for case in cases), 0.8, "hold the time")
    if bounds := [case.answer[TIME] for case in cases if case.answer]:
        width = median(b["high"] / b["low"] if b["low"] > 0 else math.inf for b in bounds)
        held += f"; median top/bottom {width:.2f}"
    yield ["the 90% interval", held]
    for name, label in NAMES.items():
        if scores := left_out(cases, name):
            scales = [scale for scale, _ in scores]
            scaled = f"scale {median(scales):.2f} ({min(scales):.2f}–{max(scales):.2f})"
            held = share((holds for _, holds in scores), 0.8, "hold")
            yield [f"interval of {label}, scaled by the other programs", f"{held}; {scaled}"]


def cost_rows(cases: list[Case]) -> Iterator[Row]:
    costs = [(case.first.seconds, case.truth[TIME]) for case in cases if case.first]
    plain = [case.plain["cost"] / case.truth[TIME] for case in cases if case.plain]
    ours = share((cost <= DEFAULT_BUDGET for cost, _ in costs), 1, "within the budget")
    ours += f"; median {percent(median(cost / real for cost, real in costs))} of the run"
    yield ["cost", ours, f"{percent(median(plain))} of the run" if plain else ""]
    if long := [cost / real for cost, real in costs if real >= LONG_RUN]:
        yield [
            f"greatest cost for a run of two minutes or more ({len(long)})",
            at_most(max(long), 0.25),
        ]


def summary_rows(cases: list[Case]) -> Iterator[Row]:
    yield ["an answer", share((bool(case.answer) for case in cases), 1, "answered")]
    yield error_row(cases, TIME, 0.15)
    yield error_row(cases, MEMORY, 0.05)
    yield request_row(cases, "enough", Case.enough, 0.93)
    yield request_row(cases, "lean", Case.lean, 0.8)
    yield from interval_rows(cases)
    warned = sum(not case.answer or bool(case.answer["warnings"]) for case in cases)
    yield ["predictions with a warning", at_most(warned / len(cases), 0.25)]
    if twice := [case for case in cases if case.again]:
        each = (share((c.repeats(name) for c in twice), 0.9, f"in {NAMES[name]}") for name in NAMES)
        yield ["made twice, within 20%", "; ".join(each)]
    yield from cost_rows(cases)
    made = [estimate for case in cases for estimate in (case.first, case.again) if estimate]
    yield ["the working folder", share((not each.touched for each in made), 1, "left as it was")]


def summary(cases: list[Case]) -> str:
    rows = (row + [""] * (4 - len(row)) for row in summary_rows(cases))
    return table(["", "ecost", "Plain", "Extra-P"], rows)


def signed(case: Case, predicted: dict[str, float], name: str) -> str:
    if name not in predicted:
        return "-"
    error = case.error(predicted, name)
    return f"{error + 1:.3g}×" if error >= 9 else "+" * (error >= 0) + percent(error)


def amount(value: float, name: str) -> str:
    return f"{value:,.0f} s" if name == TIME else f"{value / 2**20:,.0f} MiB"


def quantity_cells(case: Case, name: str) -> Row:
    ours = ["**no answer**" if case.first else "", "", ""]
    if case.answer:
        ends = "–".join(amount(case.answer[name][end], name).split()[0] for end in ("low", "high"))
        request = judged(amount(case.request(name), name), case.enough(name) and case.lean(name))
        ours = [signed(case, case.ecost, name), judged(ends, case.stretch(name) <= 1), request]
    if case.again:
        second = case.again.prediction
        ours[0] += f" ({signed(case, {name: second[name]['estimate']} if second else {}, name)})"
    peers = (signed(case, predicted, name) for predicted in (case.plain, case.extrap))
    return [amount(case.truth[name], name), *ours, *peers]


def details(cases: list[Case]) -> str:
    def row(case: Case) -> Row:
        return [
            case.app.name, case.app.runtime, case.app.size_kind(),
            *quantity_cells(case, TIME), *quantity_cells(case, MEMORY),
            amount(case.first.seconds, TIME) if case.first else "",
            case.answer.get("basis") or "", str(len(case.answer.get("warnings", [])) or ""),
        ]  # fmt: skip

    each = ["ecost", "Interval", "Request", "Plain", "Extra-P"]
    headings = ["Application", "Run-time", "Size", "Time", *each, "Memory", *each]
    return table([*headings, "Cost", "Basis", "Warnings"], map(row, cases))


def remarks(case: Case) -> Iterator[str]:
    yield from case.answer.get("warnings", [])
    for which, estimate in (("", case.first), (" the second time", case.again)):
        if estimate and estimate.complaint:
            yield f"no answer{which}: {estimate.complaint}"
        if estimate and estimate.touched:
            yield f"touched {len(estimate.touched)} files{which}: {', '.join(estimate.touched[:5])}"


def section(title: str, cases: list[Case]) -> Iterator[str]:
    yield f"## {title}"
    if estimated := [case for case in cases if case.first]:
        yield summary(estimated)
        rest = [case for case in estimated if case.answer.get("basis") != "measured"]
        if 0 < len(rest) < len(estimated):
            yield f"The {len(rest)} whose real size did not run to its end within the budget:"
            yield summary(rest)
    yield "Each application, with the error of a second estimate in brackets."
    yield details(cases)
    if said := [f"- {case.app.name}: {text}" for case in cases for text in remarks(case)]:
        yield "\n".join(said)


def render(cases: list[Case]) -> str:
    parts: list[str] = []
    for title, held_out in (
        ("Applications used in tuning", False),
        ("Applications held out", True),
    ):
        if found := [case for case in cases if case.app.held_out == held_out]:
            parts += section(title, found)
    return "\n\n".join(parts)

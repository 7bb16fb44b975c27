"""The templates, and the filters that write numbers and times. Everything they print is escaped."""

from datetime import UTC, datetime

from jinja2 import Environment, PackageLoader, StrictUndefined

from app.console import charts
from app.status import as_time


def count(number: float) -> str:
    return f"{number:,.0f}"


def short(number: float) -> str:
    """For an axis: 1.5k, 2M."""
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= size:
            return f"{number / size:g}{suffix}"
    return f"{number:g}"


def money(amount: float) -> str:
    """With no symbol, since Nextbuy is not told the currency."""
    return f"{amount:,.2f}"


def percent(share: float) -> str:
    return f"{share:.1%}"


def moment(when: int | datetime) -> str:
    if not when:
        return "Undated"
    return f"{as_time(when) if isinstance(when, int) else when.astimezone(UTC):%Y-%m-%d %H:%M}"


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


templates = Environment(
    loader=PackageLoader("app.console"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters |= {write.__name__: write for write in (count, short, money, percent, moment, duration)}
templates.globals["line"] = charts.line

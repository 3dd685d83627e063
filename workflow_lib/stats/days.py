"""The sheet's `day`: numbers, or dates as people write them."""

import pandas as pd

from workflow_lib.errors import InputError
from workflow_lib.io.numbers import NUMBER
from workflow_lib.io.spreadsheet import as_numbers

_DAY_FIRST = ("%d %m %Y", "%d %m %y", "%d %b %Y", "%d %B %Y", "%d %b %y")
_OTHERS = ("%Y %m %d", "%m %d %Y", "%m %d %y", "%b %d %Y", "%B %d %Y")
_ADVICE = "Write every day as a number, or every day as a date such as 2024-03-31."


def read_days(cells: pd.Series) -> pd.Series:
    """Numbers as they are, and dates as days since 1970. `cells` are text, none missing, indexed by line."""
    compact = pd.to_datetime(cells.where(cells.str.fullmatch(r"(19|20)\d{6}")), format="%Y%m%d", errors="coerce")
    is_number = cells.str.replace(",", ".").str.match(NUMBER)
    if compact.notna().all():
        return _as_days(compact)
    if is_number.all():
        return pd.Series(as_numbers("", cells), cells.index)

    iso = pd.to_datetime(cells.mask(is_number), format="ISO8601", errors="coerce", utc=True).dt.tz_localize(None)
    text = cells.str.replace(r"\s+\d{1,2}:\d\d(:\d\d)?(\s*[AP]M)?$", "", regex=True)
    text = text.str.replace(r"[-./,\s]+", " ", regex=True)
    # Nobody who writes dates with points puts the month first.
    layouts = [*_DAY_FIRST, *_OTHERS[: 1 if cells.str.match(r"\d+\.").any() else None]]
    readings = [iso.fillna(pd.to_datetime(text, format=layout, errors="coerce")) for layout in layouts]
    whole = [dates for dates in readings if dates.notna().all()]
    if not whole:
        best = max([is_number, *(dates.notna() for dates in readings)], key=lambda read: read.sum())
        line = best.idxmin()
        raise InputError(f"line {line}: the day is '{cells[line]}'. {_ADVICE}")
    for other in whole[1:]:
        for line in cells.index[other != whole[0]][:1]:
            raise InputError(
                f"line {line}: the day '{cells[line]}' is ambiguous: it may be {whole[0][line]:%Y-%m-%d} or "
                f"{other[line]:%Y-%m-%d}. Write the dates in that form, with the year first."
            )
    return _as_days(whole[0])


def _as_days(dates: pd.Series) -> pd.Series:
    return (dates - pd.Timestamp(0)) / pd.Timedelta(days=1)

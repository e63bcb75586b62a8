"""What one cell of text means: as a level, a number or a date."""

import datetime
import math
import re
import unicodedata
from collections.abc import Iterable

MISSING = frozenset(["", "na", "n/a", "nan", "nat", "null", "?", "#n/a", "<na>", "\\n"])
NO_VALUE = MISSING | {"none", "nil", "missing", "n.a.", "-", "--", "."}  # gaps only among numbers

_TO_ASCII = str.maketrans("‘’“”–—−", "''\"\"---", "\0\u200b\ufeff")
_WHOLE = re.compile(r"\+?(-?[0-9]+)(?:\.0*|,00?)?")
_NUMBER = re.compile(
    r"(\()?([-+]?) ?[$€£¥₹]? ?(-?)([\d.,][\d.,' ]{0,400}?)(e[-+]?\d+)? ?([%$€£¥₹-]?)(?(1)\))", re.I
)
_DIGITS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}([,' ]\d{2,3})*[,' ]\d{3})(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d*)?"),
}
_MONTHS = [
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
]
_TIME = (
    r"(?:[t ,]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt|(?P<zone>[-+]\d\d):?(?P<zone_minutes>\d\d)?)?)?"
)
_YEAR, _ORDINAL = r"(?P<year>\d{4}|\d\d)", r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_DATES = [
    re.compile(r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?" + day + _TIME)
    for day in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?P<first>\d\d?)[-/](?P<then>\d\d?)[-/]" + _YEAR,
        r"(?=\d\d\.\d\d\.|.*\d{4})(?P<day>\d\d?)\.(?P<month>\d\d?)\." + _YEAR,
        _ORDINAL + r"[-. ]*(?P<month>[a-z]{3,9})[-., ]*" + _YEAR,
        r"(?P<month>[a-z]{3,9})\.? " + _ORDINAL + ",? " + _YEAR,
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
    )
]
_EPOCH = datetime.datetime(1970, 1, 1)


class AmbiguousError(ValueError):
    """The cell can be read in two ways."""


def tidy(text: str) -> str:
    """Without what typing and exporting add: odd forms of characters, padding, quotes."""
    text = " ".join(unicodedata.normalize("NFKC", text).translate(_TO_ASCII).split())
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] in "'\"" else text


def level(text: str, keeps_case: bool = False) -> str:
    """The form that spellings of one category share; empty if the cell marks a gap."""
    text = tidy(text)
    if text.casefold() in MISSING:
        return ""
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    text = text.rstrip(". ").lstrip('"') or text
    return text if keeps_case else text.casefold()


def name_key(name: str) -> str:
    """The form that spellings of one column name share."""
    return re.sub(r"[\s_.-]", "", tidy(name).casefold())


def is_gap(text: str) -> bool:
    return tidy(text).casefold() in NO_VALUE


def number(text: str, decimal: str | None = None) -> float:
    """NaN for a gap. `decimal` decides only what could be read either way, such as 1,234."""
    if is_gap(text):
        return math.nan
    readings = _readings(text)
    if decimal is None and "," in text and is_ambiguous(text):
        raise AmbiguousError("could have a decimal comma or a thousands comma: set --decimal")
    if decimal != "," and "," not in text:  # 10.0.100.200 is no number unless commas are decimal
        readings.pop(",", None)
    if not readings:
        raise ValueError("is not a number")
    value = readings.get(decimal or ".", next(iter(readings.values())))
    if not math.isfinite(value):
        raise ValueError("is not a finite number")
    return value


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The commoner mark among cells that can be read in only one way, if there are any."""
    votes = [mark for text in texts if len(marks := _readings(text)) == 1 for mark in marks]
    return max(".,", key=votes.count) if votes else None


def _readings(text: str) -> dict[str, float]:
    """The value under each decimal mark that can make sense of the text."""
    if not (parts := _NUMBER.fullmatch(tidy(text))) or not parts[4].strip(".,' "):
        return {}
    bracket, sign, later_sign, digits, exponent, unit = parts.groups("")
    is_negative = bracket or "-" in sign + later_sign + unit
    divisor = (-1 if is_negative else 1) * (100 if unit == "%" else 1)
    return {
        mark: float(re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".") + exponent) / divisor
        for mark, pattern in _DIGITS.items()
        if pattern.fullmatch(digits)
    }


def date(text: str, day_first: bool | None = None) -> float:
    """Seconds since 1970, in UTC if the cell names a zone; NaN for a gap."""
    if is_gap(text):
        return math.nan
    parts = _date_parts(text)
    if "first" in parts:
        first, then = parts["first"], parts["then"]
        if day_first is None and int(first) != int(then) and max(int(first), int(then)) <= 12:
            raise AmbiguousError(
                "could have the day or the month first: set --day-first or --month-first"
            )
        is_day = int(first) > 12 if day_first is None else day_first
        parts["day"], parts["month"] = (first, then) if is_day else (then, first)
    try:
        month, year, hour = parts["month"], int(parts["year"]), int(parts["hour"] or 0)
        if len(parts["year"]) == 2:
            year += 1900 if year >= 69 else 2000  # as POSIX does
        if parts["half"]:
            hour = hour % 12 + 12 * (parts["half"] == "pm")
        months = [name[: len(month)] for name in _MONTHS]
        moment = datetime.datetime(
            year,
            int(month) if month.isdigit() else months.index(month) + 1,
            int(parts["day"]),
            hour,
            int(parts["minute"] or 0),
        )
    except (KeyError, ValueError):
        order = " in the order of the column's others" * ("first" in parts)
        raise ValueError(f"is not a date{order}") from None
    zone = 60 * int(parts["zone"] or 0) + int(parts["zone"][:1] + (parts["zone_minutes"] or "0"))
    return (moment - _EPOCH).total_seconds() + float(parts["second"] or 0) - 60 * zone


def day_comes_first(texts: Iterable[str]) -> bool | None:
    """The commoner order among cells that can be read in only one way, if there are any."""
    pairs = [(int(p["first"]), int(p["then"])) for p in map(_date_parts, texts) if "first" in p]
    votes = [first > 12 for first, then in pairs if max(first, then) > 12]
    return 2 * sum(votes) > len(votes) if votes else None


def _date_parts(text: str) -> dict[str, str]:
    text = tidy(text).casefold()
    matches = (pattern.fullmatch(text) for pattern in _DATES if len(text) < 80)
    return next((match.groupdict("") for match in matches if match), {})


def is_ambiguous(text: str) -> bool:
    return len(set(_readings(text).values())) > 1


def is_number(text: str) -> bool:
    readings = _readings(text)
    return "." in readings or (bool(readings) and "," in text)


def is_date(text: str) -> bool:
    try:
        return not text.strip().isdigit() and not math.isnan(date(text))
    except ValueError as error:
        return isinstance(error, AmbiguousError)

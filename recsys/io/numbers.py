"""Numbers as people write them: 1234.5, 1,234.5 or 1.234,5."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import Bools, Floats, Ints
from recsys.io.parts import is_fractional, matches
from recsys.io.tables import Table, distinct

_MISSING = r"(?i)^(|\?|-|\.|na|n/a|#n/a|nan|nat|null|none|\\n)$"
_MARKS = {"point": (r"\.", ","), "comma": (",", r"\.")}
"""Each convention's decimal mark and thousands mark, as patterns."""


def missing(text: pa.Array | pa.ChunkedArray) -> Bools:
    return matches(text, _MISSING)


def numbers(table: Table, name: str) -> Floats:
    """NaN where a value is missing. Anything else that is no finite number is an error."""
    values = _stored(table, name)
    if values is None:
        values = _parse(table, name)
    table.refuse(np.isinf(values), name, "is not finite. Mend it, or leave the cell empty.")
    return values


def numeric_share(table: Table, name: str) -> float:
    """Of the cells that are not missing, the share that are numbers. 0 if all are missing."""
    if (values := _stored(table, name)) is not None:
        return float(np.isfinite(values).any())
    codes, text = _distinct(table, name)
    present = ~missing(text)[codes]
    best = max(np.isfinite(_under(text, convention))[codes].sum() for convention in _MARKS)
    return float(best / max(present.sum(), 1))


def _stored(table: Table, name: str) -> Floats | None:
    typed = table.typed(name)
    if typed is None or not (pa.types.is_integer(typed.type) or is_fractional(typed.type)):
        return None
    values: Floats = typed.cast(pa.float64(), safe=False).to_numpy()
    return values


def _parse(table: Table, name: str) -> Floats:
    codes, text = _distinct(table, name)
    absent = missing(text)
    conventions = [table.settings.decimal] if table.settings.decimal else list(_MARKS)
    readings = [_under(text, convention) for convention in conventions]
    failures = [np.isnan(reading) & ~absent for reading in readings]
    best = int(np.argmin([failed.sum() for failed in failures]))
    table.refuse(failures[best][codes], name, "is not a number. Mend it, or leave the cell empty.")
    if len(readings) > 1 and not any(failed.any() for failed in failures):
        # 1.234 is a fraction, as programs write it, unless commas are the decimal marks of other columns.
        is_open = matches(text, ",") | _has_decimal_commas(table)
        differs = (readings[0] != readings[1]) & ~absent & is_open
        table.refuse(differs[codes], name, "has two readings. Set --decimal to point or comma.")
    values: Floats = readings[best][codes]
    return values


def _distinct(table: Table, name: str) -> tuple[Ints, pa.Array]:
    codes, text = distinct(table.text(name))
    return codes, pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\u2212", "-")


def _under(text: pa.Array, convention: str) -> Floats:
    """The values under one convention, and NaN for text that it does not allow."""
    decimal, thousands = _MARKS[convention]
    grouping = f"[{thousands} '’]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({grouping}\d{{3}})+)"
    allowed = matches(text, rf"^[-+]?({whole}({decimal}\d*)?|{decimal}\d+)([eE][-+]?\d+)?$")
    bare = pc.replace_substring(
        pc.replace_substring_regex(text.filter(allowed), rf"{grouping}|^\+", ""), ",", "."
    )
    values = np.full(len(text), np.nan)
    values[allowed] = bare.cast(pa.float64()).to_numpy()
    return values


def _has_decimal_commas(table: Table) -> bool:
    samples = (column[:200] for column in table.parts[0].cells.columns if column.type == pa.string())
    return any(matches(cells, r"^-?[\d.]+,\d\d?$").any() for cells in samples)

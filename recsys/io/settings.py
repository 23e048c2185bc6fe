"""How to read a table. Importing this loads nothing heavy."""

import codecs
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field

from recsys.settings import Commas, Settings

NO_COLUMN = "none"
"""The value of a column's option that means: read no such column."""


def _known_encoding(encoding: str) -> str:
    try:
        b"a".decode(encoding, "replace")
    except (LookupError, UnicodeError):
        raise ValueError("no such encoding. Try utf-8, cp1252, utf-16 or gb18030") from None
    return codecs.lookup(encoding).name


EncodingName = Annotated[str, AfterValidator(_known_encoding)]


class TableSettings(Settings):
    encoding_option: ClassVar[str] = "--encoding"
    query_hint: ClassVar[str] = ""
    """For messages: how to name this table's encoding, and a sentence on reshaping it with SQL."""

    encoding: EncodingName = Field(default="utf-8", description="of text files without a byte-order mark")
    sheet: str | None = Field(default=None, description="of a workbook in which several sheets would fit")
    columns: Annotated[list[str], Commas] = Field(
        default_factory=list, description="the column names of a file without a header, with commas between"
    )
    decimal: Literal["point", "comma"] | None = Field(
        default=None, description="the decimal mark, where numbers such as 1,234 leave it open"
    )

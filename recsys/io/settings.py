"""How to read a table. Importing this loads nothing heavy."""

import codecs
from typing import Annotated, Literal

from pydantic import Field, field_validator

from recsys.settings import Commas, Settings

NO_COLUMN = "none"
"""The value of a column's option that means: read no such column."""


class TableSettings(Settings):
    encoding: str = Field(default="utf-8", description="of text files without a byte-order mark")
    sheet: str | None = Field(default=None, description="of a workbook in which several sheets would fit")
    columns: Annotated[list[str], Commas] = Field(
        default_factory=list, description="the column names of a file without a header, with commas between"
    )
    decimal: Literal["point", "comma"] | None = Field(
        default=None, description="the decimal mark, where numbers such as 1,234 leave it open"
    )

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            b"a".decode(encoding, "replace")
        except (LookupError, UnicodeError):
            raise ValueError("no such encoding. Try utf-8, cp1252, utf-16 or gb18030") from None
        return codecs.lookup(encoding).name

"""`faircda supplier [NAME]`."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from recsys.settings import HomeSettings, Positional


class Options(HomeSettings):
    """What suppliers get from live traffic, in each arm.

    Without a name: every supplier's demand, floor, impressions, clicks and enrolments. With one: that
    supplier's counts by day and item.
    """

    supplier: Annotated[str | None, Positional] = Field(
        default=None, min_length=1, description="its name in the items file"
    )
    last_days: int | None = Field(default=None, ge=1, description="only this many days, today included")
    out: Path | None = Field(
        default=None,
        description="also write a CSV by supplier and arm or, with a name, by day, arm and item",
    )
    page: Path | None = Field(default=None, description="with a name: also write an HTML page to send to it")

    @model_validator(mode="after")
    def _a_page_is_one_suppliers(self) -> Self:
        if self.page and self.supplier is None:
            raise ValueError("--page needs a supplier's name. For all suppliers, use --out or the dashboard")
        return self


def run(options: Options) -> None:
    from jobs import suppliers

    if options.supplier is None:
        suppliers.show_all(options.home, options.last_days, options.out)
    else:
        suppliers.show_one(options.home, options.supplier, options.last_days, options.out)
        if options.page:
            suppliers.write_page(options.home, options.supplier, options.last_days, options.page)
    for path in filter(None, (options.out, options.page)):
        print(f"Wrote {path}.")

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, PositiveFloat, model_validator

from recsys.classify.settings import RowSettings
from recsys.settings import Commas, Positional
from service.settings import StoreSettings


class Options(RowSettings, StoreSettings):
    """Push sensitive features toward the other group, and see how far scores and lists move.

    It audits the live release or, given a MODEL and a TABLE, a classifier.
    """

    model: Annotated[Path | None, Positional] = Field(default=None, description="a folder that fit wrote")
    table: Annotated[Path | None, Positional] = Field(default=None, description="the rows to push")
    budget: Annotated[list[PositiveFloat], Commas] = Field(
        default=[0.25, 0.5, 1, 2], max_length=20, description="how far, in distances between groups"
    )
    user: str | None = Field(default=None, description="audit one user's list")
    item: str | None = Field(default=None, description="push one item alone")
    supplier: str | None = Field(default=None, description="one supplier's exposure, demand and recall")
    row: int | None = Field(default=None, description="audit one row of the table, counted from 1")
    out: Path | None = Field(default=None, description="also write the findings as HTML")

    @model_validator(mode="after")
    def _one_task(self) -> Self:
        of_release = any(one is not None for one in (self.user, self.item, self.supplier))
        if (self.model or self.row is not None) and (of_release or not self.table):
            raise ValueError(
                "a classifier's audit takes MODEL and TABLE, and no --user, --item or --supplier"
            )
        return self


def run(options: Options) -> None:
    from recsys.report import html, terminal

    if options.model and options.table:
        from recsys.classifier import audit_classifier

        report = audit_classifier(options.model, options.table, options, options.budget, options.row)
    else:
        from jobs.auditing import audit_release

        report = audit_release(
            options, options.budget, user=options.user, item=options.item, supplier=options.supplier
        )
    terminal.show_report(report)
    if options.out:
        html.write(report, options.out)

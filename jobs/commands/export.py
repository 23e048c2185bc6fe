from pathlib import Path

from pydantic import Field

from service.settings import StoreSettings

ASSIGNED = "assigned"


class ArmOptions(StoreSettings):
    arm: str = Field(description="an arm of the live release: baseline, fair_cda or a variant")
    out: Path = Field(description="the CSV file to write")
    spreadsheet: bool = Field(
        default=False, description="write for Excel, so that no id can run as a formula"
    )


class Options(ArmOptions):
    """Write each user's top items from the live release: user_id,rank,item_id,score."""

    arm: str = Field(description=f"baseline, fair_cda, a variant, or {ASSIGNED} for each user's own arm")
    k: int = Field(default=20, ge=1, le=1000, description="items for each user")
    exclude: list[str] = Field(default_factory=list, description="items to leave out, with commas between")
    category: list[str] = Field(default_factory=list, description="only items in any of these categories")
    filter: str | dict[str, object] | None = Field(
        default=None, description='on attributes, as JSON: {"language": "de", "price": {"max": 20}}'
    )
    max_per_supplier: int | None = Field(default=None, ge=1, description="in each user's list")


def run(options: Options) -> None:
    from jobs.exporting import export
    from recsys.io.output import write_csv
    from recsys.progress import log
    from recsys.retrieval.request import ListRequest, SimilarRequest, validated

    fields = options.model_dump(include=set(SimilarRequest.model_fields) - {"k"}, exclude_none=True)
    # A file may have longer lists than a response.
    request = validated(ListRequest, fields).model_copy(update={"k": options.k})
    lists = export(options, None if options.arm == ASSIGNED else options.arm, request)
    write_csv(options.out, lists, spreadsheet=options.spreadsheet)
    log.info("Wrote the %s lists to %s.", options.arm, options.out)

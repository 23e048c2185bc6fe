"""`faircda predict`: score rows with a classifier."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from recsys.classify.settings import RowSettings
from recsys.errors import InputError
from recsys.settings import Positional


class Options(RowSettings):
    """Write a score and a decision (0 or 1) for each row, in order. No label or group is needed."""

    model: Annotated[Path, Positional] = Field(description="the folder that `faircda fit` wrote")
    table: Annotated[Path, Positional] = Field(description="the rows to score")
    out: Path = Field(description="the CSV file to write")


def run(options: Options) -> None:
    from recsys.classifier import load_classifier, read_rows
    from recsys.io.output import write_csv
    from recsys.progress import log

    if options.out.resolve() == options.table.resolve():
        raise InputError(f"{options.out}: the scores would replace the table. Choose another --out.")
    classifier = load_classifier(options.model)
    score, decision = classifier.predict(read_rows(classifier, options.table, options), options)
    write_csv(options.out, {"score": score, "decision": decision.astype("int8")})
    log.info("%s: %d rows, %d accepted", options.out, len(score), decision.sum())

from pathlib import Path
from typing import Annotated

from pydantic import Field

from jobs.commands.export import ArmOptions
from recsys.data.settings import PairSettings
from recsys.settings import Positional


class Options(PairSettings, ArmOptions):
    """Write the scores that order the lists, in the order of the input: user_id,item_id,score."""

    pairs: Annotated[Path, Positional] = Field(description="a table with user_id and item_id")


def run(options: Options) -> None:
    from jobs.exporting import score
    from recsys.data.log import pair_columns
    from recsys.io.output import write_csv
    from recsys.io.tables import read_table
    from recsys.progress import log

    pairs = read_table(options.pairs, pair_columns(options), options)
    write_csv(options.out, score(options, options.arm, pairs), spreadsheet=options.spreadsheet)
    log.info("Wrote %s scores to %s.", f"{len(pairs):,}", options.out)

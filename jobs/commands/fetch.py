"""`faircda fetch movielens EDITION`."""

from jobs.fetching.settings import FetchSettings


class Options(FetchSettings):
    """Download a MovieLens edition from GroupLens, and build its producers file from Wikidata."""


def run(options: Options) -> None:
    import shlex

    from jobs.fetching.movielens import fetch

    ratings, producers = fetch(options)
    print(f"MovieLens has its own terms of use: read the README in {ratings}. Then:")
    print(shlex.join(["faircda", "retrain", "--interactions", str(ratings), "--items", str(producers)]))

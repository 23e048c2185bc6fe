"""`python -m benchmarks.rerankers`: the fair arm beside FairDiverse's CPFair, min-regularizer and P-MMF."""

import argparse
import json
import runpy
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.ranking.runs import output, peers_python, release_of
from benchmarks.tables import data_folder, scorer_path, table, write_section
from recsys.arrays import Ints
from recsys.data.interactions import Interactions
from recsys.metrics.holdout import Holdout
from recsys.metrics.ranking import TOP
from recsys.release.budget import Budget
from recsys.release.model import BASELINE, FAIR, HELD_OUT, TRAINED, Release
from recsys.reranking.arm import ArmFit, build_arm, fit_arm
from recsys.reranking.calibration import no_trim
from recsys.reranking.heads import Heads
from recsys.reranking.market import Market
from recsys.retrieval.batch import edges_of
from recsys.retrieval.scorer import Scorer

PEERS = {"CPFair": "CPFair", "min_regularizer": "min-regularizer", "PMMF": "P-MMF"}
PARAMETERS = {"lambda": "λ", "learning_rate": "rate"}
FLOORS = (0.25, 0.5, 0.6, 0.75, 0.9)


class Run(NamedTuple):
    method: str
    setting: str
    lists: Ints
    seconds: str


class Result(NamedTuple):
    run: Run
    recall: float
    gini: float
    served: float


def our_runs(release: Release, known: Interactions) -> Iterator[Run]:
    """The baseline first. Times include ranking every user, as the peers' do."""
    catalogue, stored = release.catalogue, release.arms[BASELINE]
    baseline, market = Scorer(release.user_vectors, stored.items, stored.bias), Market.of(catalogue, known)

    def built(fit: ArmFit, start: float) -> tuple[Ints, str]:
        scorer = build_arm(baseline, market, fit, 0).scorer
        lists, _ = scorer.top(known, TOP, catalogue.on_sale, np.arange(known.n_users))
        return lists, f"{time.process_time() - start:.1f}"

    yield Run("baseline", "", stored.top_items[:, :TOP], "")
    # These vectors have learnt the held-out events, so this fit is only timed. The lists are the release's.
    train, held_out = (known.where(release.extras[name]) for name in (TRAINED, HELD_OUT))
    holdout, start = Holdout.of(catalogue, train, held_out, 0), time.process_time()
    _, seconds = built(fit_arm(baseline, market, holdout, Budget(), 0), start)
    yield Run("fair arm", "default", release.arms[FAIR].top_items[:, :TOP], seconds)
    for share in FLOORS:
        budget, params = Budget(strength=0, min_supplier_share=share), no_trim(len(catalogue.group_names))
        floors = ArmFit(budget, 0, Heads.none(catalogue), params)
        yield Run("floors alone", f"share {share:g}", *built(floors, time.process_time()))


def peer_runs(release: Release, known: Interactions, scratch: Path) -> Iterator[Run]:
    stored, taken = release.arms[BASELINE], known.where(known.taken)
    np.savez(
        scratch / "model.npz",
        users=release.user_vectors,
        items=stored.items,
        bias=stored.bias,
        supplier=release.catalogue.supplier_index,
        taken_user=taken.user,
        taken_item=taken.item,
    )
    python = peers_python("cvxpy", ["cvxpy==1.10.0", "tqdm"])
    output([python, "-m", "pip", "install", "--no-deps", "fairdiverse==1.0.0"])
    for run in map(json.loads, output([python, Path(__file__).with_name("peers.py"), scratch]).splitlines()):
        setting = ", ".join([run["form"], *(f"{PARAMETERS[key]} {x:g}" for key, x in run["setting"].items())])
        seconds = f"{run['seconds']:.1f} ({run['unchanged_seconds']:,.0f})"
        yield Run(PEERS[run["method"]], setting, np.load(scratch / run["file"]), seconds)


def judged(runs: Sequence[Run], release: Release, split: Path, scorer: Path) -> Iterator[Result]:
    """By the scorer's own functions, so that the split is read only once."""
    score = SimpleNamespace(**runpy.run_path(str(scorer)))
    train, test, items = (score.read(split / name) for name in ("train.csv.gz", "test.csv.gz", "items.csv"))
    users, ids = np.repeat(release.users.tolist(), TOP), np.array(release.catalogue.ids.tolist())
    for run in runs:
        ranks = np.tile(np.arange(1, TOP + 1), len(run.lists))
        lists = pd.DataFrame({"user_id": users, "rank": ranks, "item_id": ids[run.lists.ravel()]})
        figures = score.accuracy(lists, test, TOP) | score.supplier_shares(lists, train, items)
        result = Result(run, figures["recall@10"], figures["supplier_gini"], figures["suppliers_served"])
        print(run.method, run.setting, *result[1:], flush=True)
        yield result


def efficient(results: Sequence[Result]) -> list[Result]:
    """Those that no other beats on both Gini and recall, by rising Gini."""
    ordered = sorted(results, key=lambda one: (one.gini, -one.recall))
    return [one for n, one in enumerate(ordered) if all(one.recall > other.recall for other in ordered[:n])]


def recall_at(gini: float, frontier: Sequence[Result]) -> float | None:
    """Interpolated between the two nearest settings. None if no setting gets that low."""
    if gini < frontier[0].gini:
        return None
    return float(np.interp(gini, [one.gini for one in frontier], [one.recall for one in frontier]))


def report(results: Sequence[Result]) -> str:
    baseline, *ours = (one for one in results if one.run.method not in PEERS.values())
    frontiers = [
        efficient([baseline, *(one for one in results if one.run.method == peer)]) for peer in PEERS.values()
    ]

    def lost(recall: float | None) -> str:
        return "not reached" if recall is None else f"{1 - recall / baseline.recall:.1%}"

    def comparison(one: Result) -> list[str]:
        theirs = [recall_at(one.gini, frontier) for frontier in frontiers]
        cpfair_loss = baseline.recall - (theirs[0] or baseline.recall)
        ratio = f"{(baseline.recall - one.recall) / cpfair_loss:.2f}" if cpfair_loss > 0 else ""
        name = f"{one.run.method}, {one.run.setting}"
        return [name, f"{one.gini:.3f}", lost(one.recall), *map(lost, theirs), ratio]

    shown = [baseline, *ours, *(one for line in frontiers for one in line[::-1] if one is not baseline)]
    rows = [
        [run.method, run.setting, f"{recall:.4f}", f"{gini:.3f}", f"{served:.2f}", run.seconds]
        for run, recall, gini, served in shown
    ]
    header = ["recall lost at the same Gini", "Gini", "ours", *PEERS.values(), "ours / CPFair's"]
    columns = ["method", "setting", "Recall@10", "Gini", "suppliers served", "CPU seconds (unchanged)"]
    return f"{table(header, map(comparison, ours))}\n\n{table(columns, rows)}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rerankers", description=__doc__)
    parser.add_argument("--home", type=Path, help="a home trained on the ml-1m split (default: train one)")
    parser.add_argument("--scorer", type=Path, help="default: ../bench/score.py, from FAIRCDA_DATA")
    parser.add_argument("--print", action="store_true", help="leave docs/benchmarks.md alone")
    options, split = parser.parse_args(), data_folder() / "splits" / "ml-1m"
    scorer = scorer_path(options.scorer)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        release = release_of(split, options.home, scratch)
        known = edges_of(release)
        runs = [*our_runs(release, known), *peer_runs(release, known, scratch)]
        text = report(list(judged(runs, release, split, scorer)))
    print(text) if options.print else write_section("rerankers", text)


if __name__ == "__main__":
    main()

"""Our classifier beside Fairlearn's ExponentiatedGradient on Adult, and on CelebA cross-validated by person.

    python -m benchmarks.classifiers [adult] [celeba] [speed] [--seeds 5] [--dry]

Each finished run of `adult` and `celeba` is kept under build/, so an interrupted one resumes. Ours are
kept for one state of the source. `speed` keeps nothing, and wants a quiet machine.
"""

import argparse
import functools
import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import fairlearn
import numpy as np
import pandas as pd
from fairlearn.reductions import DemographicParity, EqualizedOdds, ExponentiatedGradient
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score
from sklearn.model_selection import train_test_split

from benchmarks.tables import data_folder, table, write_section
from recsys.arrays import Bools, Ints
from recsys.classifier import read_examples
from recsys.classify.examples import Examples, fold_numbers
from recsys.classify.settings import ExampleSettings, FitSettings
from recsys.classify.training import train
from recsys.io.numbers import numbers, numeric_share
from recsys.metrics.criteria import GAP_NAMES, Criterion
from recsys.metrics.gaps import Cells
from recsys.tabular.adult import read_adult
from recsys.tabular.estimator import FairClassifier

ROOT = Path(__file__).parent.parent
WORK = ROOT / "build" / "classifiers"
CRITERIA: tuple[Criterion, ...] = ("dp", "eo")
PEER = "ExponentiatedGradient on boosted trees"
Run = dict[str, float]


def kept(key: str, run: Callable[[], Run]) -> Run:
    if not (path := WORK / f"{key}.json").exists():
        WORK.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(run()))
    found: Run = json.loads(path.read_text())
    return found


def source_state() -> str:
    folders = ("classify", "fairness", "tabular", "vision")
    files = sorted(file for folder in folders for file in (ROOT / "recsys" / folder).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:10]


def figures(decision: Bools, label: Bools, group: Ints) -> Run:
    cells = Cells.of(decision.astype(float), label, group, 2)
    return {"accuracy": float((decision == label).mean())} | {one: cells.gap(one) or 0 for one in CRITERIA}


def cell(runs: Sequence[Run], key: str, digits: int = 4) -> str:
    if key not in runs[0]:
        return ""
    values = [run[key] for run in runs]
    return f"{np.mean(values):.{digits}f}" + (
        f" ({np.std(values, ddof=1):.{digits}f})" if len(runs) > 1 else ""
    )


class Adult:
    """Each tool gets the same 80% of the 48,842 rows, without sex, to use as it likes."""

    def __init__(self) -> None:
        rows = read_adult(data_folder() / "tabular")
        self.whole = pd.DataFrame(
            {
                name: numbers(rows, name) if numeric_share(rows, name) == 1 else rows.text(name).to_numpy()
                for name in rows.names
            }
        )
        self.x = self.whole.drop(columns=["income", "sex"])
        self.label = self.whole["income"].str.startswith(">").to_numpy(bool)
        self.group = np.where(self.whole["sex"] == "Male", 1, 0)

    def split(self, seed: int) -> list[Ints]:
        parts: list[Ints] = train_test_split(np.arange(len(self.label)), test_size=0.2, random_state=seed)
        return parts

    def ours(self, criterion: Criterion | None, seed: int) -> Run:
        model = FairClassifier(
            criterion or "eo", method="fair-cda" if criterion else "erm", random_state=seed
        )
        return self._run(model, self.x, seed, True, {})

    def peer(self, criterion: Criterion | None, seed: int) -> Run:
        is_text = [not pd.api.types.is_numeric_dtype(kind) for kind in self.x.dtypes]
        columns = (column for _, column in self.x.items())
        x = pd.DataFrame(
            {
                n: pd.factorize(c)[0] if text else c
                for n, (c, text) in enumerate(zip(columns, is_text, strict=True))
            }
        )
        trees = HistGradientBoostingClassifier(categorical_features=is_text, random_state=seed)
        if criterion is None:
            return self._run(trees, x, seed, False, {})
        model = ExponentiatedGradient(trees, DemographicParity() if criterion == "dp" else EqualizedOdds())
        return self._run(model, x, seed, True, {"random_state": seed})

    def _run(
        self, model: Any, x: pd.DataFrame, seed: int, takes_group: bool, to_predict: dict[str, int]
    ) -> Run:
        known, test = self.split(seed)
        to_fit = {"sensitive_features": self.group[known]} if takes_group else {}
        start = time.perf_counter()
        model.fit(x.iloc[known], self.label[known].astype(int), **to_fit)
        run = {"seconds": time.perf_counter() - start}
        if hasattr(model, "predict_proba"):
            run["AP"] = average_precision_score(self.label[test], model.predict_proba(x.iloc[test])[:, 1])
        return run | figures(
            model.predict(x.iloc[test], **to_predict) == 1, self.label[test], self.group[test]
        )


def adult(seeds: int) -> str:
    rows, state, data = [], source_state(), Adult()
    for criterion in (None, *CRITERIA):
        tools = (
            (PEER if criterion else "boosted trees", f"fairlearn-{fairlearn.__version__}", data.peer),
            ("faircda" if criterion else "faircda, erm", state, data.ours),
        )
        for name, version, tool in tools:
            runs = [
                kept(f"{version}-adult-{criterion}-{seed}", functools.partial(tool, criterion, seed))
                for seed in range(seeds)
            ]
            rows.append(
                [criterion or "none", name, *(cell(runs, key) for key in ("accuracy", *CRITERIA, "AP"))]
            )
    header = [
        "constraint",
        f"tool, {seeds} seeds",
        "accuracy",
        *(f"decision {GAP_NAMES[one]}" for one in CRITERIA),
        "AP",
    ]
    return table(header, rows)


def celeba_folder() -> Path:
    if not (WORK / "celeba").exists():
        shutil.unpack_archive(data_folder() / "celeba.zip", WORK)
    return WORK / "celeba"


@functools.lru_cache(1)
def faces_with(label: str) -> Examples:
    reading = ExampleSettings(images=celeba_folder(), label=label, sensitive=["Male"], home=WORK)
    return read_examples(celeba_folder() / "list_attr_celeba.txt", reading)[0]


def by_person(label: str, method: str, seed: int) -> Run:
    """Each image's decision comes from a whole `fit` on the other four fifths of the people."""
    examples = faces_with(label)
    fold, decision = fold_numbers(examples, 5, seed), np.empty(len(examples), bool)
    for held in (fold == one for one in range(5)):
        settings = FitSettings.model_validate({"method": method, "seed": seed})
        rule = train(examples.take(np.flatnonzero(~held)), settings).rule
        decision[held] = rule.logits(examples.take(np.flatnonzero(held)).x) > rule.threshold
    return figures(decision, examples.label, examples.group)


def celeba(seeds: int) -> str:
    rows, state = [], source_state()
    for label in ("Wavy_Hair", "Attractive"):
        plain, fair = (
            [
                kept(f"{state}-{label}-{method}-{seed}", functools.partial(by_person, label, method, seed))
                for seed in range(seeds)
            ]
            for method in ("erm", "fair-cda")
        )
        changes = [
            {"cut": 1 - after["eo"] / before["eo"], "cost": before["accuracy"] - after["accuracy"]}
            for before, after in zip(plain, fair, strict=True)
        ]
        cells = [cell(runs, key, 3) for key in ("accuracy", "eo") for runs in (plain, fair)]
        rows.append([label, *cells, cell(changes, "cut", 2), cell(changes, "cost", 3)])
    header = [
        "accuracy, erm",
        "accuracy, fair-cda",
        "Δ_EO, erm",
        "Δ_EO, fair-cda",
        "share cut",
        "accuracy lost",
    ]
    return table([f"label, {seeds} seeds", *header], rows)


def command_seconds(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "jobs", *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - start


def speed_rows(seeds: int, scratch: Path) -> Iterator[list[str]]:
    data = Adult()
    data.ours(None, 0)  # The first use of torch's optimisers loads more of torch, and imports are not timed.
    data.whole.iloc[data.split(0)[0]].to_csv(file := scratch / "adult.csv", index=False)
    for criterion in CRITERIA:
        ours, peer = (
            np.mean([tool(criterion, seed)["seconds"] for seed in range(seeds)])
            for tool in (data.ours, data.peer)
        )
        yield [f"Adult, {criterion}: `fit` in Python", f"{ours:.1f} s", f"{peer:.1f} s", f"{peer / ours:.1f}"]
        options = ("--label", "income", "--positive", ">50K", "--sensitive", "sex", "--criterion", criterion)
        whole = command_seconds("fit", file, *options, "--out", scratch / "model")
        yield [
            f"Adult, {criterion}: `faircda fit`, with start-up, reading and the report",
            f"{whole:.1f} s",
            "",
            "",
        ]
    folder = celeba_folder()
    faces = ("--label", "Wavy_Hair", "--sensitive", "Male", "--images", str(folder))
    for state in ("computed", "cached"):
        whole = command_seconds(
            "fit", folder / "list_attr_celeba.txt", *faces, "--home", scratch, "--out", scratch / "faces"
        )
        yield [f"CelebA, 9,847 images: `faircda fit`, features {state}", f"{whole:.1f} s", "", ""]


def speed(seeds: int) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        return table(["task", "faircda", PEER, "times faster"], speed_rows(min(seeds, 2), Path(scratch)))


def main() -> None:
    parts = {"adult": adult, "celeba": celeba, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--dry", action="store_true", help="print the tables, and leave the docs as they are")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no part called {unknown.pop()}")
    for name in arguments.parts or parts:
        text = parts[name](arguments.seeds)
        if arguments.dry:
            print(text)
        else:
            write_section(f"classifiers-{name}", text)


if __name__ == "__main__":
    main()

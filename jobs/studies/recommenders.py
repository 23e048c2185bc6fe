"""Fair-CDA on recommenders: MovieLens ratings (Figures 6 and 7) and the LightGCN table (Table 3)."""

from pathlib import Path

import numpy as np

from jobs.studies.comparison import COMPARED, frontier_study
from jobs.studies.settings import StudySettings
from recsys.classifier import examples_in
from recsys.classify.examples import Examples
from recsys.classify.settings import ExampleSettings
from recsys.data.log import pair_columns
from recsys.data.movielens import find_movielens
from recsys.data.reading import read_dataset
from recsys.data.settings import DataSettings
from recsys.errors import InputError
from recsys.fairness.methods.names import MethodName
from recsys.io.columns import Column
from recsys.io.numbers import numbers
from recsys.io.tables import table_of
from recsys.models.settings import TrainingSettings
from recsys.release.budget import Budget
from recsys.report.document import Section, Table
from recsys.report.frontier import ranking_frontier_report
from recsys.reranking.frontier import frontier_points

_LIKED = 4
_TABLE_3 = Table(
    ["method", "AUC", "raw Δ_EO", "Recall@10"],
    [["LightGCN", "0.9503", "0.0448", "0.1116"], ["Fair-CDA", "0.9679", "0.0227", "0.1328"]],
    "Quoted from the paper's Table 3, on a private log of course enrolments",
)


def rating_examples(source: Path, settings: DataSettings) -> Examples:
    """Will the user give the movie 4 stars or more? The inputs are both ids, the genre and the group."""
    if not (edition := find_movielens(source)):
        raise InputError(f"{source}: no MovieLens edition here. Give --source its zip or its folder.")
    ratings = edition.ratings([*pair_columns(settings), Column("rating")], settings)
    catalogue = read_dataset(settings).catalogue
    place = {item_id: index for index, item_id in enumerate(catalogue.ids.tolist())}
    codes, item_ids = ratings.codes("item_id")
    index = np.array([place.get(one, -1) for one in item_ids])[codes]
    group = np.append(catalogue.group, -1)[index]
    columns = {
        "user_id": ratings.text("user_id").to_numpy(),
        "item_id": ratings.text("item_id").to_numpy(),
        "genre": np.array([*catalogue.category, ""])[index],
        "producer": np.array([*catalogue.group_names, ""])[group],
        "liked": numbers(ratings, "rating") >= _LIKED,
    }
    reading = ExampleSettings(sensitive=["producer"], use_sensitive=True)
    return examples_in(table_of(str(source), columns), "liked", reading)[0]


def ratings(study: StudySettings) -> list[Section]:
    examples = rating_examples(study.source, _log(study))
    methods: tuple[MethodName, ...] = (*COMPARED, "fair-cda-paper-no-imputation", "attribute-flip")
    return frontier_study("MovieLens", examples, methods, study.seeds, quality="AUC")


def lightgcn(study: StudySettings) -> list[Section]:
    dataset, budget = read_dataset(_log(study)), Budget()
    points = frontier_points(dataset, TrainingSettings(), budget, ("fair-cda", "fair-cda-paper"), study.seeds)
    return [
        Section("The paper", [_TABLE_3]),
        *ranking_frontier_report(points, budget.criterion, study.seeds).sections,
    ]


def _log(study: StudySettings) -> DataSettings:
    if study.items is None:
        raise InputError(f"faircda reproduce {study.study} needs --items: a table of item_id and supplier.")
    return DataSettings(interactions=study.source, items=study.items)

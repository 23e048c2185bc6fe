from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from recsys.classify.settings import ExampleSettings, TrainSettings
from recsys.data.settings import DataSettings
from recsys.fairness.methods.names import MethodName
from recsys.models.settings import TrainingSettings
from recsys.release.budget import Budget
from recsys.report.document import Report
from recsys.settings import Commas, Positional


class Options(TrainSettings, ExampleSettings, Budget, TrainingSettings, DataSettings):
    """Accuracy against fairness for several methods, and what each step of the default one adds.

    Give --interactions and --items, as for retrain, or a TABLE with --label and --sensitive, as for fit.
    """

    table: Annotated[Path | None, Positional] = Field(default=None, description="a classifier's rows")
    interactions: Path | None = Field(default=None, description="a recommender's log")
    methods: Annotated[list[MethodName], Commas] = Field(
        default=["fair-cda", "fair-cda-no-imputation", "fair-cda-paper", "fair-cda-paper-no-imputation"],
        description="which to trace",
    )
    seeds: int = Field(default=3, ge=1, le=100, description="how many seeds to average")
    out: Path | None = Field(
        default=None, description="the HTML report; by default frontier.html in the home"
    )

    @model_validator(mode="after")
    def _has_input(self) -> Self:
        if not (self.table or ((self.interactions or self.query) and (self.items or self.items_query))):
            raise ValueError("give --interactions and --items, or a table with --label and --sensitive")
        return self


def run(options: Options) -> None:
    from recsys.report import html, terminal

    report = _report(options)
    terminal.show_report(report)
    html.write(report, out := options.out or options.home / "frontier.html")
    print(f"\nReport: {out}")


def _report(options: Options) -> Report:
    if options.table:
        from recsys.classifier import read_examples
        from recsys.classify.frontier import classifier_frontier

        examples, target = read_examples(options.table, options)
        return classifier_frontier(examples, target.label, options, options.methods, options.seeds)
    from recsys.data.reading import read_dataset
    from recsys.report.frontier import ranking_frontier_report
    from recsys.reranking.frontier import frontier_points

    points = frontier_points(read_dataset(options), options, options, options.methods, options.seeds)
    return ranking_frontier_report(points, options.criterion, options.seeds)

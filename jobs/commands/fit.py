"""`faircda fit`: train a fair classifier on a table, or on images."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from recsys.classify.settings import ExampleSettings, FitSettings
from recsys.settings import Positional


class Options(FitSettings, ExampleSettings):
    """Train a fair classifier on a table, or on a folder of images with a table of labels."""

    table: Annotated[Path, Positional] = Field(description="the rows to learn from")
    out: Path = Field(description="the folder for the model and its report")


def run(options: Options) -> None:
    from recsys.classifier import read_examples
    from recsys.classify.model import REPORT, check_destination
    from recsys.classify.report import fit_report, validation_metrics
    from recsys.classify.training import train
    from recsys.report.document import Table
    from recsys.report.html import render
    from recsys.report.terminal import show

    check_destination(options.out)
    examples, target = read_examples(options.table, options)
    fitted = train(examples, options)
    report = fit_report(fitted, examples, options)
    about = {
        "settings": options.model_dump(include=set(FitSettings.model_fields)),
        "strength": fitted.chosen.strength,
        "validation": validation_metrics(fitted, fitted.chosen.model),
    }
    fitted.classifier(examples, target, options.columns).save(options.out, about, render(report))
    for part in report.sections[0].parts:
        if isinstance(part, Table):
            show(part)
    print(f"\n{report.verdict}\nSaved in {options.out}. The report is {options.out / REPORT}.")

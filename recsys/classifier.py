"""The classifiers' entry points. Only this module chooses between tables and images."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import Tensor

from recsys.classify.examples import Examples, InputAdapter
from recsys.classify.labels import Target, positive_value, read_groups, read_labels, read_split_keys
from recsys.classify.model import Classifier
from recsys.classify.schema import StoredImageInputs, StoredTableInputs
from recsys.classify.settings import ExampleSettings, RowSettings
from recsys.errors import InputError
from recsys.io.columns import Column, plain, quoted
from recsys.io.tables import Table, read_table
from recsys.progress import log
from recsys.report.document import Report
from recsys.tabular.adult import adult_columns
from recsys.tabular.inputs import TableInputs
from recsys.vision.layout import image_column, people

_SALIENCY_MAPS = 6


def read_examples(path: Path, settings: ExampleSettings) -> tuple[Examples, Target]:
    if not settings.label or not settings.sensitive:
        raise InputError(
            f"{path}: name the column to predict with --label, and the groups' with --sensitive."
        )
    roles = [Column(settings.label, "--label"), *(Column(one, "--sensitive") for one in settings.sensitive)]
    roles += [Column(settings.split_by, "--split-by")] if settings.split_by else []
    if len({plain(one.key) for one in roles}) < len(roles):
        raise InputError(f"{path}: --label, --sensitive and --split-by must name different columns.")
    table = _open_table(
        path, roles + [image_column(settings)] * bool(settings.images), settings, settings.label
    )
    return examples_in(table, settings.label, settings)


def examples_in(table: Table, label_column: str, settings: ExampleSettings) -> tuple[Examples, Target]:
    if not len(table):
        raise InputError(f"{table.source}: the table has no rows. Check the export that wrote it.")
    target = Target(label_column, positive_value(table, label_column, settings.positive), settings.sensitive)
    label, labelled = read_labels(table, target)
    group, names = read_groups(table, target.sensitive)
    split_key = read_split_keys(table, settings.split_by) if settings.split_by else None
    inputs: InputAdapter
    if settings.images:
        from recsys.vision.inputs import ImageInputs  # Needs the `vision` extra.

        inputs = ImageInputs.opened(settings)
        split_key = people(table) if split_key is None else split_key
    else:
        left_out = {
            label_column,
            settings.split_by,
            *settings.sensitive,
            *_named(table, settings.drop, "--drop"),
        }
        used = [name for name in table.names if name not in left_out]
        categorical = _named(table, settings.categorical, "--categorical")
        inputs = TableInputs.inferred(table, used, categorical, settings.date_order)
    x = inputs.encode(table, settings)
    examples = Examples(table.source, inputs, x, label, group, names, split_key, settings.use_sensitive)
    if not labelled.all():
        log.warning("%s: %d rows have no label, and are left out.", table.source, (~labelled).sum())
        examples = examples.take(np.flatnonzero(labelled))
    return examples, target


def load_classifier(folder: Path) -> Classifier:
    return Classifier.load(folder, _restore_inputs)


def read_rows(classifier: Classifier, path: Path, settings: RowSettings) -> Table:
    """The rows to score. Their labels and groups are read too, if the file has them."""
    target = classifier.target
    optional = [Column(name, required=False) for name in (target.label, *target.sensitive)]
    settings = settings.model_copy(update={"columns": settings.columns or list(classifier.columns)})
    return _open_table(path, classifier.inputs.columns(settings) + optional, settings, target.label)


def audit_classifier(
    model: Path, path: Path, settings: RowSettings, budgets: Sequence[float], row: int | None = None
) -> Report:
    """`row` counts from 1, as the lines of `predict`'s output do after its header."""
    from recsys.classify.audit import audit_report  # It loads SciPy, which predicting does not need.

    classifier = load_classifier(model)
    table = read_rows(classifier, path, settings)
    report = audit_report(classifier, f"Audit of {model}", table, settings, budgets, row)
    if isinstance(classifier.inputs, TableInputs):
        return report
    from recsys.vision.saliency import saliency_section

    shown = range(0, len(table), -(-len(table) // _SALIENCY_MAPS)) if row is None else [row - 1]
    return replace(report, sections=[*report.sections, saliency_section(classifier, table, settings, shown)])


def _restore_inputs(
    stored: StoredTableInputs | StoredImageInputs, tensors: Mapping[str, Tensor]
) -> InputAdapter:
    if isinstance(stored, StoredTableInputs):
        return TableInputs.restored(stored)
    from recsys.vision.inputs import ImageInputs

    return ImageInputs.restored(stored, tensors)


def _open_table(path: Path, wanted: Sequence[Column], settings: RowSettings, label: str | None) -> Table:
    """Every column is read, so that a row is skipped only if the whole line is blank."""
    try:
        table = read_table(path, wanted, settings, others=True)
    except InputError:
        # A pipe cannot be read again.
        if settings.columns or path.is_fifo() or not (names := adult_columns(path, label)):
            raise
        table = read_table(path, wanted, settings.model_copy(update={"columns": names}), others=True)
    for phrase, count in table.counts.items():
        log.info("%s: %s: %d", path, phrase, count)
    return table


def _named(table: Table, asked: Sequence[str], option: str) -> set[str]:
    """`a,b` names two columns, unless one column is called that."""
    found = set()
    for given in asked:
        for name in [given] if given in table else given.split(","):
            matches = [name] if name in table else [one for one in table.names if plain(one) == plain(name)]
            if not matches:
                raise InputError(
                    f"{table.source}: no {quoted([name])} column among {quoted(table.names, 24)}. "
                    f"Check {option}."
                )
            found.update(matches)
    return found

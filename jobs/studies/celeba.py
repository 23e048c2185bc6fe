"""Fair-CDA on CelebA: Figure 5 and Table 2 of the paper, on a frozen ResNet-18's features."""

from jobs.studies.comparison import COMPARED, frontier_study
from jobs.studies.settings import StudySettings
from recsys.classifier import read_examples
from recsys.classify.examples import Examples
from recsys.classify.frontier import frontier_points
from recsys.classify.metrics import metric_headings
from recsys.classify.settings import ExampleSettings, TrainSettings
from recsys.errors import InputError
from recsys.fairness.methods.names import MethodName
from recsys.report.document import Section, Table
from recsys.report.frontier import point_table

_ATTRIBUTES = "list_attr_celeba.txt"
_METHODS: tuple[MethodName, ...] = (*COMPARED, "manifold-mixup")
_TABLE_2 = Table(
    ["method", "Male", "Chubby", "Eyeglasses"],
    [
        ["β-VAE", "0.330 / 0.712", "0.202 / 0.732", "0.250 / 0.715"],
        ["β-VAE", "0.400 / 0.725", "0.220 / 0.740", "0.280 / 0.735"],
        ["FFVAE", "0.330 / 0.730", "0.202 / 0.748", "0.250 / 0.725"],
        ["FFVAE", "0.400 / 0.752", "0.400 / 0.825", "0.400 / 0.824"],
        ["Fair-CDA", "0.234 / 0.733", "0.184 / 0.816", "0.217 / 0.814"],
        ["Fair-CDA", "0.369 / 0.836", "0.197 / 0.825", "0.245 / 0.824"],
    ],
    "Quoted from the paper's Table 2: Δ_DP / accuracy",
)


def celeba_examples(study: StudySettings, label: str, sensitive: str) -> Examples:
    folder = study.source
    table = next(
        (one for one in (folder / _ATTRIBUTES, folder / "Anno" / _ATTRIBUTES) if one.is_file()), None
    )
    if table is None:
        raise InputError(f"{folder}: no {_ATTRIBUTES} here. Give --source CelebA's folder, unpacked.")
    settings = ExampleSettings(images=folder, label=label, sensitive=[sensitive], home=study.home)
    return read_examples(table, settings)[0]


def frontiers(study: StudySettings) -> list[Section]:
    return [
        section
        for label in ("Smiling", "Wavy_Hair", "Attractive")
        for section in frontier_study(label, celeba_examples(study, label, "Male"), _METHODS, study.seeds)
    ]


def makeup(study: StudySettings) -> list[Section]:
    sections = [Section("The paper", [_TABLE_2])]
    for sensitive in _TABLE_2.header[1:]:
        examples = celeba_examples(study, "Heavy_Makeup", sensitive)
        settings = TrainSettings(criterion="dp", max_gap=0.1, threshold="accuracy")
        points = frontier_points(examples, settings, ("erm", "fair-cda", "fair-cda-paper"), study.seeds)
        sections.append(
            Section(f"Against {sensitive}", [point_table(points, metric_headings("dp"), "method, setting")])
        )
    return sections

"""Every study by name."""

from collections.abc import Callable

from jobs.studies import adult, beutel, celeba, recommenders
from jobs.studies.settings import Study, StudySettings
from recsys.report.document import Report, Section

_STUDIES: dict[Study, tuple[str, Callable[[StudySettings], list[Section]]]] = {
    "adult": ("Fair-CDA on Adult: the frontiers", adult.frontiers),
    "stages": ("Fair-CDA on Adult: the two stages, flips and imputation", adult.stages),
    "beutel": ("Beutel et al. on Adult: the adversary's data", beutel.streams),
    "celeba": ("Fair-CDA on CelebA: the frontiers", celeba.frontiers),
    "makeup": ("Fair-CDA on CelebA: Heavy_Makeup", celeba.makeup),
    "movielens": ("Fair-CDA on MovieLens: rating recognition", recommenders.ratings),
    "lightgcn": ("Fair-CDA on LightGCN", recommenders.lightgcn),
}


def run_study(options: StudySettings) -> Report:
    title, study = _STUDIES[options.study]
    return Report(
        title,
        f"{options.source}, {options.seeds} seed{'s' * (options.seeds > 1)}",
        "Cells are means over seeds, with the standard deviation in brackets. Raw gaps are the papers' "
        "measure, and fall when scores are merely squashed. Calibrated and decision gaps do not.",
        "plain",
        study(options),
    )

"""`faircda reproduce`: rerun a study from the papers."""

from pathlib import Path

from pydantic import Field

from jobs.studies.settings import StudySettings


class Options(StudySettings):
    """Rerun a study from Fair-CDA (Sun et al. 2023) or from Beutel et al. 2017, and write it as HTML."""

    out: Path | None = Field(default=None, description="the HTML report; by default STUDY.html in the home")


def run(options: Options) -> None:
    from jobs.studies.run import run_study
    from recsys.report import html, terminal

    report = run_study(options)
    terminal.show_report(report)
    html.write(report, out := options.out or options.home / f"{options.study}.html")
    print(f"\nReport: {out}")

from pathlib import Path

from pydantic import Field

from jobs.retrain_options import RetrainOptions


class Options(RetrainOptions):
    """Replay the log's last days, retraining each night. It takes retrain's options and publishes nothing."""

    days: int = Field(default=7, ge=1, le=366, description="how many of the last days with events to replay")
    out: Path = Field(default=Path("backtest.html"), description="the HTML report")


def run(options: Options) -> None:
    from jobs.backtest import run_backtest
    from recsys.report import html, terminal

    report = run_backtest(options, options.days)
    terminal.show_report(report)
    html.write(report, options.out)
    print(f"\nReport: {options.out}")

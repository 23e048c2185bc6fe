"""`faircda backtest`: the nightly job's training, on the log as it was on each of its last days."""

from jobs.resolve_config import backbone_config_for
from jobs.retrain import read_log
from jobs.retrain_options import RetrainOptions
from recsys.backtest import backtest
from recsys.data.dataset import Dataset
from recsys.release.model import Release
from recsys.report.backtest import backtest_report
from recsys.report.document import Report
from service.serving_state import Feedback, ServingState


def run_backtest(options: RetrainOptions, days: int) -> Report:
    def train(past: Dataset, live: Release | None) -> Release:
        # Only now, so that bad input is refused before torch has loaded.
        from recsys.pipeline import run_pipeline

        config = backbone_config_for(options, past, live, None)
        return run_pipeline(past, options, options.budgets(), config, live).release

    dataset = read_log(options, None, ServingState(), Feedback())
    return backtest_report(list(backtest(dataset, days, train, options.seed)), dataset.catalogue)

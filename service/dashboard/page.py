"""The dashboard's main page: what is served now, the experiment, the live exposure and the release."""

from collections.abc import Collection

from recsys.release.model import Release
from recsys.report.html import templates
from service.dashboard import charts, content
from service.experiment import wording
from service.experiment.control import read_plan
from service.experiment.plan import Plan
from service.experiment.report import Status
from service.experiment.snapshot import CHECK_THE_LEDGER, stale_warning
from service.store.contract import Store
from service.suppliers.report import WEEK, read_exposure


def render(
    store: Store, status: Status, release: Release | None, url: str, nonce: str, *, named: bool
) -> str:
    """`named` says that the reader asked for this experiment, which then comes first even if it has ended."""
    plan, exposure = read_plan(store), read_exposure(store)
    stale = stale_warning(status.as_of)
    watching = not (named or plan.running)
    # Once an experiment has ended, its warnings are no news. They stay on its own page.
    warnings = [] if watching else [one for one in status.warnings if not one.endswith(CHECK_THE_LEDGER)]
    return (
        templates("service.dashboard")
        .get_template("dashboard.html")
        .render(
            status=status,
            manifest=release.manifest if release else None,
            serving=serving(plan, release.arms if release else None),
            watching=watching,
            served_arm=plan.assigner(release.arms if release else ())("")[0],
            exposure=exposure if exposure and exposure.arms else None,
            warnings=warnings + (exposure.warnings() if exposure else []),
            stale=stale,
            has_traffic=bool(status.users or status.past or (exposure and exposure.timeline.arms)),
            url=url,
            nonce=nonce,
            week=WEEK,
            charts=charts,
            words=wording,
            content=content,
        )
    )


def serving(plan: Plan, arms: Collection[str] | None) -> str:
    """Who gets which arm now, by the rule that the workers use. `arms` are the live release's."""
    if arms is None:
        return "No release is live, so no lists are served."
    running, missing = plan.running, [name for name in plan.needed_arms if name not in arms]
    if running is None or set(missing) & set(running.arms):
        everyone = f"Everyone gets {plan.assigner(arms)('')[0]}"
        return f"{everyone}, because the live release has no {missing[0]}." if missing else f"{everyone}."
    shares = [
        f"{100 * weight * running.coverage:.4g}% of users get {name}"
        for name, weight in zip(running.arms, running.weights, strict=True)
    ]
    if running.coverage < 1:
        outside = running.outside if running.outside not in missing else next(iter(arms))
        shares.append(f"the other {100 * (1 - running.coverage):.4g}%, outside the experiment, get {outside}")
    return f"{', '.join(shares[:-1])} and {shares[-1]}."

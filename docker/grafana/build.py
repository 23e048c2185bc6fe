"""Write the Grafana dashboards: `python docker/grafana/build.py [FOLDER]`.

Every replica exports the same figures of the ledger, so those take max. Workers' own figures take sum.
"""

import sys
from pathlib import Path

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import BigValueTextMode, DataSourceRef
from grafana_foundation_sdk.models.dashboard import FieldColorModeId

SOURCE = DataSourceRef(type_val="prometheus", uid="prometheus")
SHARE, SECONDS = "percentunit", "s"
IN_ONE = 'experiment!=""'


def graph(title: str, unit: str, queries: dict[str, str], description: str = "") -> timeseries.Panel:
    """`queries` are keyed by their legends."""
    panel = timeseries.Panel().title(title).description(description).datasource(SOURCE).unit(unit)
    for letter, (legend, query) in zip("ABCD", queries.items(), strict=False):
        panel.with_target(prometheus.Dataquery().ref_id(letter).expr(query).legend_format(legend).range())
    return panel.legend(common.VizLegendOptions().show_legend(True)).span(8).height(8)


def figure(title: str, unit: str, query: str, legend: str = "", text: str = "auto") -> stat.Panel:
    return (
        stat.Panel()
        .title(title)
        .datasource(SOURCE)
        .unit(unit)
        .with_target(prometheus.Dataquery().ref_id("A").expr(query).legend_format(legend).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .color_scheme(dashboard.FieldColor().mode(FieldColorModeId.FIXED).fixed_color("text"))
        .text_mode(BigValueTextMode(text))
        .span(6)
        .height(4)
    )


def by_arm(metric: str, labels: str = IN_ONE) -> dict[str, str]:
    return {"{{arm}}": f"max by (arm) (faircda_{metric}{{{labels}}})"}


def change(metric: str, bound: str = ".*") -> str:
    """Of each arm against the control."""
    return f'max by (arm, bound) (faircda_arm_change{{metric="{metric}",bound=~"{bound}"}})'


def with_bounds(metric: str) -> dict[str, str]:
    return {"{{arm}}, {{bound}}": change(metric)}


def per_user(metric: str) -> dict[str, str]:
    return {"{{arm}}": f"max by (arm) (faircda_{metric}_total) / max by (arm) (faircda_users > 0)"}


def rate_by(labels: str, metric: str) -> str:
    return f"max by ({labels}) (rate(faircda_{metric}[$__rate_interval]))"


def worker_rate(metric: str, by: str = "") -> str:
    return f"sum by ({by}) (rate(faircda_{metric}[$__rate_interval]))"


def board(
    uid: str, title: str, since: str, panels: list[stat.Panel | timeseries.Panel]
) -> dashboard.Dashboard:
    built = (
        dashboard.Dashboard(title)
        .uid(uid)
        .tags(["faircda"])
        .refresh("30s")
        .time(since, "now")
        .timezone("utc")
    )
    for number, panel in enumerate(panels, 1):
        built.with_panel(panel.id(number))
    return built


def arms() -> dashboard.Dashboard:
    valid = "The bounds are a 95% interval that stays valid however often you look."
    shown, clicked = (
        f"max by (arm, group) (faircda_{one}_total{{{IN_ONE}}})" for one in ("impressions", "clicks")
    )
    verdict = "max by (experiment, arm, verdict) (faircda_arm_verdict) == 1"
    margin = {"margin": "-max(faircda_ctr_margin)"}
    live = "The last 7 days, in and outside experiments. It goes on after a rollout."
    demand = {"demand": "max(faircda_minority_demand)"}
    panels: list[stat.Panel | timeseries.Panel] = [
        figure("Verdict", "none", verdict, "{{experiment}}, {{arm}}: {{verdict}}", "name"),
        figure("CTR lift", SHARE, change("ctr_lift", "estimate"), "{{arm}}", "value_and_name"),
        figure(
            "Change in minority exposure",
            SHARE,
            change("minority_exposure_change", "estimate"),
            "{{arm}}",
            "value_and_name",
        ),
        figure("Users", "short", "max by (arm) (faircda_users)", "{{arm}}", "value_and_name"),
        graph("Live minority exposure", SHARE, by_arm("live_minority_exposure", ""), live),
        graph(
            "Suppliers served",
            SHARE,
            by_arm("suppliers_served", ""),
            f"Of those whose demand is worth four slots, the share that gets its floor. {live}",
        ),
        graph(
            "Slips",
            "none",
            {
                f"{{{{arm}}}}, {name}": f"max by (arm) (faircda_{name}_slipped)"
                for name in ("exposure", "floors")
            },
            "1 while minority exposure has fallen by over a fifth, or many suppliers are under their floor.",
        ),
        graph("CTR lift", SHARE, with_bounds("ctr_lift") | margin, valid),
        graph("Lift in enrolments per user", SHARE, with_bounds("enrolment_lift") | margin, valid),
        graph("Lift in revenue per user", SHARE, with_bounds("revenue_lift") | margin, valid),
        graph("CTR", SHARE, by_arm("ctr"), "Since the experiment began."),
        graph("Enrolments per user", "none", per_user("enrolments")),
        graph("Revenue per user", "none", per_user("revenue")),
        graph("CTR by supplier group", SHARE, {"{{arm}}, {{group}}": f"{clicked} / ({shown} > 0)"}),
        graph(
            "Minority exposure", SHARE, by_arm("minority_exposure") | demand, "Since the experiment began."
        ),
        graph("Change in minority exposure", SHARE, with_bounds("minority_exposure_change"), valid),
        graph("Suppliers reached", "short", by_arm("suppliers_reached")),
        graph(
            "Online Δ_EO",
            "none",
            by_arm("delta_eo", f'{IN_ONE},source="online"'),
            "Among items that were shown. It may barely move when exposure does.",
        ),
        graph(
            "Offline Δ_EO",
            "none",
            by_arm("delta_eo", 'source="offline"')
            | {"fair_cda's budget": "max(faircda_offline_delta_eo_budget)"},
            "The live release, on held-out events.",
        ),
        graph("Offline recall parity", "none", by_arm("offline_parity", "")),
        graph("Offline Recall@10", "none", by_arm("offline_recall", "")),
        graph(
            "Impressions a second",
            "short",
            {"{{arm}}": f"sum by (arm) ({rate_by('experiment, arm, group', 'impressions_total')})"},
        ),
    ]
    return board("faircda-arms", "faircda: the arms compared", "now-7d", panels)


def operations() -> dashboard.Dashboard:
    buckets = worker_rate('request_seconds_bucket{route=~"/recommend.*"}', "le")
    failed = worker_rate('request_seconds_count{status=~"5.."}')
    posted = rate_by("experiment, request_id", "posted_clicks_total")
    panels: list[stat.Panel | timeseries.Panel] = [
        figure("Replicas up", "none", 'sum(up{job="faircda"})'),
        figure("Alerts firing", "none", 'count(ALERTS{alertstate="firing"}) or vector(0)'),
        figure("Age of the live release", SECONDS, "time() - min(faircda_release_created_timestamp_seconds)"),
        figure(
            "Since a retrain succeeded",
            SECONDS,
            "time() - max(faircda_retrain_last_success_timestamp_seconds > 0)",
        ),
        graph("Requests a second", "reqps", {"{{route}}": worker_rate("request_seconds_count", "route")}),
        graph(
            "Time to serve a list",
            SECONDS,
            {f"p{n}": f"histogram_quantile(0.{n}, {buckets})" for n in (50, 99)},
        ),
        graph(
            "Server errors",
            SHARE,
            {"5xx": f"({failed} or vector(0)) / {worker_rate('request_seconds_count')}"},
        ),
        graph("Age of the figures", SECONDS, {"lag": "min(faircda_ledger_lag_seconds)"}),
        graph("Backlog", "bytes", {"lists not yet archived": "max(faircda_ledger_backlog_bytes)"}),
        graph("Archive", "bytes", {"size": "max(faircda_archive_bytes)"}),
        graph(
            "Clicks a second",
            "short",
            {
                "posted, request_id {{request_id}}": f"sum by (request_id) ({posted})",
                "matched": f"sum({rate_by('experiment', 'matched_clicks_total')})",
            },
        ),
        graph(
            "Faults a second",
            "short",
            {
                "store errors": worker_rate("store_errors_total"),
                "lists dropped": worker_rate("lists_dropped_total"),
                "fresh feedback evicted": worker_rate("fresh_evictions_total"),
                "releases refused": worker_rate("release_errors_total"),
            },
        ),
        graph(
            "Alerts",
            "none",
            {"{{alertname}}": 'count by (alertname) (ALERTS{alertstate="firing"}) or on () vector(0)'},
        ),
    ]
    return board("faircda-operations", "faircda: operations", "now-6h", panels)


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "dashboards"
    for build in (arms, operations):
        text = JSONEncoder(sort_keys=True, indent=2).encode(build().build())
        (folder / f"{build.__name__}.json").write_text(f"{text}\n", encoding="utf-8")

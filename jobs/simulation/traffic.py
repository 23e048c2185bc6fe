"""A run of simulated visits against a service, and the client's own count of them."""

import re
import threading
from collections import Counter, defaultdict
from itertools import islice

import httpx
import numpy as np

from jobs.simulation.learners import connect, paced, visits
from jobs.simulation.settings import TrafficSettings
from recsys.data.marketplace import Marketplace
from recsys.errors import FaircdaError, InputError


def simulate(options: TrafficSettings) -> None:
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    try:
        with connect(options.url, options.api_key) as client:
            if not options.allow_real:
                _require_simulated(client, options.url)
            stream = visits(client, Marketplace.generate(), np.random.default_rng(options.seed))
            for visit in islice(paced(stream, options.rate, threading.Event()), options.visits):
                totals[visit.arm].update(
                    lists=1, impressions=len(visit.groups), clicks=visit.clicks, enrolments=visit.enrolments
                )
    except httpx.HTTPStatusError as error:
        answer = error.response
        remedy = "Set FAIRCDA_API_KEY" if answer.status_code == 401 else "Check --url, and the service's log"
        raise FaircdaError(
            f"{answer.url}: answered {answer.status_code} {answer.reason_phrase}. {remedy}."
        ) from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise FaircdaError(
            f"{options.url}: no answer ({error}). Start `faircda demo`, or set --url."
        ) from None
    finally:
        if totals:
            _show(totals)


def _require_simulated(client: httpx.Client, url: str) -> None:
    metrics = client.get("/metrics").raise_for_status().text
    if not re.search(r"^faircda_release_simulated(\{.*\})? 1", metrics, re.MULTILINE):
        raise InputError(
            f"{url}: serves no simulated release, and simulated clicks would enter its experiment and its "
            "training. If it is a throwaway copy, add --allow-real."
        )


def _show(totals: dict[str, Counter[str]]) -> None:
    names = ("lists", "impressions", "clicks", "enrolments")
    print(f"{'arm':<10}" + "".join(f"{name:>13}" for name in (*names, "CTR")))
    for arm, total in sorted(totals.items()):
        ctr = f"{total['clicks'] / total['impressions']:.2%}" if total["impressions"] else "-"
        print(f"{arm:<10}" + "".join(f"{total[name]:>13,}" for name in names) + f"{ctr:>13}")
    print("Simulated learners: no evidence of real CTR.")

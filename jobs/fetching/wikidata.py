"""Production companies (P272) by IMDb id (P345), from the Wikidata Query Service."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable

import httpx
import orjson

from jobs.fetching.web import FetchError, request
from recsys.progress import track

BATCH = 400
# Standard SPARQL 1.1 alone, so that it runs on whichever engine serves Wikidata. An "unknown value" is no
# entity, and the filter drops it. A company without a name in English or in all languages ("mul") is its id.
_QUERY = """PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#>
PREFIX wd: <http://www.wikidata.org/entity/>
PREFIX wdt: <http://www.wikidata.org/prop/direct/>
SELECT ?imdb (COALESCE(?english, ?common, STRAFTER(STR(?company), STR(wd:))) AS ?companyLabel) WHERE {
  VALUES ?imdb { %s }
  ?film wdt:P345 ?imdb; wdt:P272 ?company.
  FILTER(isIRI(?company) && STRSTARTS(STR(?company), STR(wd:)))
  OPTIONAL { ?company rdfs:label ?english. FILTER(LANG(?english) = "en") }
  OPTIONAL { ?company rdfs:label ?common. FILTER(LANG(?common) = "mul") }
}"""


def producers(client: httpx.Client, url: str, imdb_ids: Iterable[str]) -> dict[str, str]:
    """One company for each film that has any. Wikidata gives no order, so the one with most films wins."""
    ids = sorted(set(imdb_ids))
    companies: dict[str, set[str]] = defaultdict(set)
    pause = 0.0
    for start in track(range(0, len(ids), BATCH), "Asking Wikidata"):
        # The service allows 60 s of queries a minute. Resting as long as the last one took uses half at most.
        time.sleep(pause)
        began = time.monotonic()
        for imdb, company in _ask(client, url, ids[start : start + BATCH]):
            companies[imdb].add(company)
        pause = min(time.monotonic() - began, 60)
    films = Counter(company for listed in companies.values() for company in listed)
    return {imdb: min(listed, key=lambda name: (-films[name], name)) for imdb, listed in companies.items()}


def _ask(client: httpx.Client, url: str, ids: list[str]) -> list[tuple[str, str]]:
    query = _QUERY % " ".join(orjson.dumps(one).decode() for one in ids)
    headers = {"Accept": "application/sparql-results+json"}
    body = request(client, "POST", url, httpx.Response.read, data={"query": query}, headers=headers)
    try:
        rows = orjson.loads(body)["results"]["bindings"]
        return [(row["imdb"]["value"], row["companyLabel"]["value"]) for row in rows]
    except (ValueError, LookupError, TypeError):
        raise FetchError(f"{url}: the answer is no SPARQL result. Run the command again later.") from None

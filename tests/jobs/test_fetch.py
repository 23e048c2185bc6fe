"""`faircda fetch` against a local mock of GroupLens and Wikidata."""

import hashlib
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs

import pyoxigraph
import pytest

from jobs.cli import main
from jobs.fetching import web, wikidata
from tests.data.editions import LAYOUTS, write_edition

# A real SPARQL 1.1 engine, with no extension and no prefix of Wikidata's.
WIKIDATA = pyoxigraph.Store()
WIKIDATA.load(
    """
    @prefix wd: <http://www.wikidata.org/entity/> . @prefix wdt: <http://www.wikidata.org/prop/direct/> .
    @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
    wd:Q11 wdt:P345 "tt0000011"; wdt:P272 wd:Q1, wd:Q2 .
    wd:Q22 wdt:P345 "tt0000022"; wdt:P272 wd:Q2 .
    wd:Q33 wdt:P345 "tt10000033"; wdt:P272 <http://www.wikidata.org/.well-known/genid/unknown>, [] .
    wd:Q44 wdt:P345 "tt44"; wdt:P272 wd:Q3 .
    wd:Q55 wdt:P345 "tt55"; wdt:P272 wd:Q4 .
    wd:Q1 rdfs:label "Aardvark"@en .
    wd:Q2 rdfs:label "Zenit"@de, "Zenith, Inc."@en, "Zenith"@mul .
    wd:Q3 rdfs:label "Gaumont"@mul .
    wd:Q4 rdfs:label "Ufa"@de .
    """,
    pyoxigraph.RdfFormat.TURTLE,
)
PRODUCERS = 'item_id,supplier\n"1","Zenith, Inc."\n"2","Zenith, Inc."\n"3",""\n'


class Services(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(self.path)
        self.answer(*((200, self.server.files[self.path]) if self.path in self.server.files else (404, b"")))

    def do_POST(self):
        query = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["query"][0]
        self.server.queries.append((self.headers["User-Agent"], re.findall(r'"(tt\d+)"', query)))
        if self.server.faults:
            return self.answer(*self.server.faults.pop(0))
        return self.answer(200, WIKIDATA.query(query).serialize(format=pyoxigraph.QueryResultsFormat.JSON))

    def answer(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def mock(tmp_path, monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), Services)
    server.files, server.seen, server.queries, server.faults, server.waits = {}, [], [], [], []
    server.into = tmp_path / "data"
    url = f"http://127.0.0.1:{server.server_port}"

    def publish(name, files=None):
        content = write_edition(tmp_path, name, files).read_bytes()
        checksum = hashlib.md5(content).hexdigest()
        line = f"{checksum}  {name}.zip" if name == "ml-1m" else f"MD5 ({name}.zip) = {checksum}"
        server.files |= {f"/{name}.zip": content, f"/{name}.zip.md5": line.encode()}

    def fetch(edition):
        urls = ["--grouplens-url", url, "--wikidata-url", f"{url}/sparql"]
        return main(
            ["fetch", "movielens", edition, "--into", str(server.into), "--contact", "a@b.test", *urls]
        )

    server.publish, server.fetch = publish, fetch
    for name in LAYOUTS:
        publish(name)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(web, "time", SimpleNamespace(sleep=server.waits.append, time=lambda: 0))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("edition", LAYOUTS)
def test_each_edition_arrives_with_a_producers_file_that_check_reads(mock, capsys, monkeypatch, edition):
    monkeypatch.setattr(wikidata, "BATCH", 2)
    assert mock.fetch(edition.removeprefix("ml-")) == 0
    assert (mock.into / f"{edition}-producers.csv").read_text() == PRODUCERS
    assert [asked for _, asked in mock.queries] == [["tt0000011", "tt0000022"], ["tt10000033"]]
    assert all(re.match(r"faircda-bot/\S+ \(a@b.test\)", agent) for agent, _ in mock.queries)
    assert main(["check", *capsys.readouterr().out.splitlines()[-1].split()[2:]]) == 0


def test_100k_is_matched_by_title_since_its_ids_are_its_own(mock):
    movies = "movieId,title,genres\n1,Other (1990),\n2,Unseen (Alias) (1992),\n3,Unseen (2020),\n"
    mock.publish("ml-latest-small", LAYOUTS["ml-latest-small"] | {"movies.csv": movies})
    assert mock.fetch("ml-100k") == 0
    assert (mock.into / "ml-100k-producers.csv").read_text().splitlines()[1:] == [
        '"1",""',
        '"2",""',
        '"3","Zenith, Inc."',
    ]


def test_a_second_run_downloads_nothing_and_replaces_nothing(mock, capsys):
    assert mock.fetch("ml-latest-small") == mock.fetch("ml-latest-small") == 0
    assert (mock.seen.count("/ml-latest-small.zip"), len(mock.queries)) == (1, 1)
    (mock.into / "ml-latest-small.zip").write_text("mine")
    assert mock.fetch("ml-latest-small") == 1
    assert "is damaged, or is no zip" in capsys.readouterr().err
    assert (mock.into / "ml-latest-small.zip").read_text() == "mine"


def test_a_zip_that_is_already_there_needs_no_answer_from_grouplens(mock):
    mock.into.mkdir()
    (mock.into / "ml-latest-small.zip").write_bytes(mock.files["/ml-latest-small.zip"])
    assert (mock.fetch("ml-latest-small"), mock.seen) == (0, [])
    assert (mock.into / "ml-latest-small-producers.csv").read_text() == PRODUCERS


def test_a_company_without_an_english_name_takes_its_common_one_or_its_id(mock):
    with web.open_client(None) as client:
        found = wikidata.producers(client, f"http://127.0.0.1:{mock.server_port}", ["tt44", "tt55"])
    assert found == {"tt44": "Gaumont", "tt55": "Q4"}


def test_a_download_that_fails_its_checksum_is_not_kept(mock, capsys):
    mock.files["/ml-1m.zip"] += b"!"
    assert mock.fetch("ml-1m") == 1
    assert "not the published" in capsys.readouterr().err
    assert not list(mock.into.iterdir())


def test_throttling_is_obeyed(mock):
    date = "Thu, 01 Jan 1970 00:01:30 GMT"
    mock.faults = [(429, b"", {"Retry-After": 17}), (429, b""), (503, b"", {"Retry-After": date})]
    assert mock.fetch("ml-latest-small") == 0
    assert mock.waits == [17, 60, 90]


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ([(403, b"")], "403 Forbidden"),
        ([(500, b"")] * 4, "500 Internal Server Error"),
        ([(429, b"", {"Retry-After": 86_400})], "429 Too Many Requests"),
        ([(200, b'{"results": {"bindings": [')], "no SPARQL result"),
        ([(200, b'{"results": {"bindings": []}}')], "knows no producer"),
    ],
)
def test_a_refusal_ends_the_asking_and_leaves_no_partial_file(mock, capsys, faults, message):
    mock.faults = list(faults)
    assert mock.fetch("ml-latest-small") == 1
    assert message in capsys.readouterr().err
    assert len(mock.queries) == len(faults)
    assert [path.name for path in mock.into.iterdir()] == ["ml-latest-small.zip"]

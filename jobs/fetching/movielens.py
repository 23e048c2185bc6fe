"""An edition's zip, checked against GroupLens's published MD5 as it arrives, and its producers file."""

import hashlib
import re
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

import httpx

from jobs.fetching import wikidata
from jobs.fetching.settings import FetchSettings
from jobs.fetching.web import FetchError, open_client, request
from recsys.data.movielens import MovieLens, find_movielens
from recsys.files import replacing
from recsys.io.columns import plain
from recsys.io.output import write_csv
from recsys.progress import log

MAX_ZIP_BYTES = 1 << 30


def fetch(options: FetchSettings) -> tuple[Path, Path]:
    """The paths of the zip and the producers file. Neither replaces a file that is there."""
    path = options.into / f"{options.edition}-producers.csv"
    with open_client(options.contact) as client:
        edition = _download(client, options, options.edition)
        if path.exists():
            log.info("%s is already there. Remove it to ask Wikidata again.", path)
            return edition.path, path
        imdb = edition.imdb_ids() or _borrowed_ids(edition, _download(client, options, options.links_from))
        if not options.contact:
            log.warning("Wikidata may refuse a program that names no contact. Set --contact to your email.")
        company = wikidata.producers(client, options.wikidata_url, imdb.values())
    movies = list(edition.movies())
    suppliers = [company.get(imdb.get(one, ""), "") for one in movies]
    if not any(suppliers):
        raise FetchError(f"{options.wikidata_url}: knows no producer of any movie. Check --wikidata-url.")
    write_csv(path, {"item_id": movies, "supplier": suppliers})
    log.info(
        "%s: %s of %s movies have a producer.", path, f"{sum(map(bool, suppliers)):,}", f"{len(movies):,}"
    )
    return edition.path, path


def _download(client: httpx.Client, options: FetchSettings, name: str) -> MovieLens:
    url, path = f"{options.grouplens_url.rstrip('/')}/{name}.zip", options.into / f"{name}.zip"
    if path.exists():
        _check_zip(path)
    else:
        checksum = _published_md5(client, url)
        log.info("Downloading %s", url)
        with replacing(path) as draft:
            request(client, "GET", url, lambda response: _save(response, draft))
            if (found := _md5(draft)) != checksum:
                raise FetchError(
                    f"{url}: its MD5 is {found}, not the published {checksum}. Run the command again."
                )
    if (edition := find_movielens(path)) is None:
        raise FetchError(f"{path}: holds no MovieLens ratings. Remove it, and check --grouplens-url.")
    return edition


def _published_md5(client: httpx.Client, url: str) -> str:
    # Some editions' files are in md5sum's layout, and others in BSD's.
    published = re.search(rb"\b[0-9a-f]{32}\b", request(client, "GET", f"{url}.md5", httpx.Response.read))
    if not published:
        raise FetchError(f"{url}.md5: holds no checksum. Check --grouplens-url.")
    return published[0].decode()


def _check_zip(path: Path) -> None:
    """By the zip's own checksums, so that a file which is already there needs no answer from GroupLens."""
    with suppress(zipfile.BadZipFile, zlib.error, EOFError), zipfile.ZipFile(path) as archive:
        if archive.testzip() is None:
            return
    raise FetchError(f"{path}: is damaged, or is no zip. Move it away to download it again, or set --into.")


def _save(response: httpx.Response, path: Path) -> None:
    with path.open("wb") as file:
        for chunk in response.iter_bytes():
            file.write(chunk)
            if file.tell() > MAX_ZIP_BYTES:
                raise FetchError(f"{response.url}: larger than any MovieLens edition. Check --grouplens-url.")


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _borrowed_ids(edition: MovieLens, linked: MovieLens) -> dict[str, str]:
    """IMDb ids from a later edition: by movie id, or by title and year for 100K, which has its own ids."""
    imdb = linked.imdb_ids()
    if edition.ratings_name != "u.data":
        return {one: imdb[one] for one in edition.movies() if one in imdb}
    by_title = {_title_key(movie.title): imdb[one] for one, movie in linked.movies().items() if one in imdb}
    keys = {one: _title_key(movie.title) for one, movie in edition.movies().items()}
    return {one: by_title[key] for one, key in keys.items() if key in by_title}


def _title_key(title: str) -> str:
    """Without the other titles in brackets, which vary between editions: `Seven (Se7en) (1995)`."""
    return plain(re.sub(r"\((?!\d{4}\))[^)]*\)", "", title))

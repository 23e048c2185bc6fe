"""MovieLens as GroupLens publishes it, as a zip or unpacked."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

from recsys.data.items import Item
from recsys.io.columns import Column, Selection
from recsys.io.delimited import read_delimited
from recsys.io.formats import to_utf8
from recsys.io.settings import TableSettings
from recsys.io.sources import ZIP, read_source, unpacking
from recsys.io.tables import Table

_EDITIONS = {"u.data": "u.item", "ratings.dat": "movies.dat", "ratings.csv": "movies.csv"}
"""The names of each layout's ratings and movies."""
_RATINGS = ["user_id", "item_id", "rating", "timestamp"]
_GENRES_100K = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir Horror "
    "Musical Mystery Romance Sci-Fi Thriller War Western"
)


@dataclass(frozen=True)
class MovieLens:
    path: Path
    folder: Path | zipfile.Path
    ratings_name: str

    def ratings(self, wanted: list[Column], settings: TableSettings) -> Table:
        return self._table(self.ratings_name, wanted, _RATINGS, settings)

    def movies(self) -> dict[str, Item]:
        """Titles, with the first genre that is listed as the category."""
        name, genres = _EDITIONS[self.ratings_name], _GENRES_100K.split()
        header = [
            "movieId",
            "title",
            *(["date", "video", "url", *genres] if name == "u.item" else ["genres"]),
        ]
        table = self._table(name, [Column(one) for one in header], header, TableSettings())
        ids, titles, *rest = (table.text(one).to_pylist() for one in header)
        if name == "u.item":
            categories = [genres[row.index("1")] if "1" in row else "" for row in zip(*rest[3:], strict=True)]
        else:
            categories = [listed.split("|")[0] for listed in rest[0]]
        return {
            one: Item(title=title, category="" if genre in ("unknown", "(no genres listed)") else genre)
            for one, title, genre in zip(ids, titles, categories, strict=True)
        }

    def imdb_ids(self) -> dict[str, str]:
        """Each movie's IMDb id, such as tt0114709. Empty for the older editions, which have no links.csv."""
        if not (self.folder / "links.csv").exists():
            return {}
        table = self._table("links.csv", [Column("movieId"), Column("imdbId")], [], TableSettings())
        pairs = zip(table.text("movieId").to_pylist(), table.text("imdbId").to_pylist(), strict=True)
        return {one: f"tt{imdb:0>7}" for one, imdb in pairs if imdb.isdigit()}

    def _table(self, name: str, wanted: list[Column], header: list[str], settings: TableSettings) -> Table:
        with unpacking(self.path), (self.folder / name).open("rb") as stream:
            source = read_source(str(self.folder / name), stream)
        is_latin = name == "u.item" or (self.folder / "users.dat").exists()
        text = to_utf8(
            source, "latin-1" if is_latin and "ratings" not in name else "utf-8", settings.encoding_option
        )
        if name.endswith(".dat"):
            text = text.replace(b"::", b"\t")
        return Table(source.name, [read_delimited(source.name, text, Selection(wanted), header)], settings)


def find_movielens(path: Path) -> MovieLens | None:
    """The edition at `path` or in its only folder, if there is one."""
    root: Path | zipfile.Path = path
    if path.is_file():
        with unpacking(path), path.open("rb") as file:
            if file.read(len(ZIP)) != ZIP:
                return None
            root = zipfile.Path(path)
    elif not path.is_dir():
        return None
    inner = [one for one in root.iterdir() if one.is_dir() and one.name != "__MACOSX"]
    for folder in [root, *inner[: len(inner) == 1]]:
        for ratings, movies in _EDITIONS.items():
            if (folder / ratings).exists() and (folder / movies).exists():
                return MovieLens(path, folder, ratings)
    return None

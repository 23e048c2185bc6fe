"""The Python API: fit a recommender, ask it for lists, and publish or load a release."""

import re
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from recsys import served_home
from recsys.arrays import Floats, Ints
from recsys.data.reading import read_dataset
from recsys.errors import FaircdaError, InputError
from recsys.io.frames import Frame, arrow_column, columns_of
from recsys.options import RunOptions
from recsys.progress import log
from recsys.release import folder
from recsys.release.manifest import BASELINE, FAIR, new_release_id
from recsys.release.model import Release
from recsys.release.registry import Registry
from recsys.report.verdict import verdict
from recsys.retrieval.batch import Batch
from recsys.retrieval.builder import ListBuilder
from recsys.retrieval.catalogue import LiveCatalogue
from recsys.retrieval.history import RecentLists
from recsys.retrieval.request import ListRequest, SimilarRequest, id_texts, validated

if TYPE_CHECKING:
    from recsys.pipeline import TrainResult

Location = str | PathLike[str]
_IN_BLOCKS = 200
"""For so many users or more, lists are computed in blocks."""
_HEADLINES = ("recall", "ndcg", "auc", "parity", "delta_eo")


class Recommender:
    """LightGCN with a fair arm, as `faircda retrain` trains it and `faircda serve` serves it.

    The keywords are retrain's options, such as `min_parity=0.9` for `--min-parity 0.9`. Bad input raises a
    ValueError.

        model = Recommender(min_parity=0.9).fit(interactions, items)
        model.recommend(["u1", "u2"], k=10)
    """

    def __init__(self, **options: Any) -> None:
        self.options = validated(RunOptions, options)
        self._lists: _Lists | None = None
        self._fitted: tuple[TrainResult, dict[str, Frame | Path]] | None = None

    def fit(self, interactions: Frame | Location, items: Frame | Location | None = None) -> Self:
        """Train on a log and an items table: DataFrames, anything with the Arrow interface, or paths."""
        options = self.options
        with _flags_as_keywords():
            options.require_items(items is not None)
            sources = {"interactions": _snapshot("interactions", interactions)}
            sources |= {} if items is None else {"items": _snapshot("items", items)}
            dataset = read_dataset(options, sources["interactions"], sources.get("items"))
            options.require_groups(dataset.catalogue, "items")

            # Only now, so that bad input is refused before torch has loaded.
            from recsys.pipeline import run_pipeline

            result = run_pipeline(dataset, options, options.budgets())
        self._fitted, self._lists = (result, sources), _Lists(result.release)
        return self

    @classmethod
    def load(cls, home: Location) -> Self:
        """A home's live release, with the item edits, forgotten users and feedback that it has by now."""
        model = cls()
        model._lists = _Lists.of_home(Path(home))
        return model

    def publish(self, home: Location, *, force: bool | None = None) -> str:
        """Put this model through the gate and make it a home's live release. Returns the release's id.

        A home that has served knows things that the fit did not. So it is trained again on the same data,
        exactly as by `faircda retrain`, and this object then answers from that home's live release.
        """
        if self._fitted is None:
            raise InputError("There is nothing new to publish. Call fit first.")
        from recsys.publishing import publish

        home, (result, sources) = Path(home), self._fitted
        options = self.options if force is None else self.options.model_copy(update={"force": force})
        with _flags_as_keywords():
            if served_home.needs_the_service(home):
                release_id, live = _retrain(home, sources, options)
                self._lists = _Lists.of_home(home)
            else:
                # Releases sort by their ids, and one fit may be published more than once.
                stamp = {"id": (release_id := new_release_id(now := time.time())), "created": now}
                release = replace(result.release, manifest=result.release.manifest.model_copy(update=stamp))
                live = publish(replace(result, release=release), home, force=options.force, keep=options.keep)
                self._lists = _Lists(release)
        if not live:
            log.warning("Release %s is stored and not live until `faircda rollback --lift`.", release_id)
        return release_id

    def recommend(
        self, users: str | int | Iterable[str | int], k: int = 10, arm: str | None = None, **fields: Any
    ) -> pd.DataFrame:
        """Each user's best items: user_id, rank, item_id, score, supplier, title.

        The arm is `fair_cda` if there is one. An unknown user gets popular items. `fields` are those of
        POST /recommend: exclude, category, filter, candidates, context, max_per_supplier, pin, offset, at
        and explain.
        """
        lists, request, user_ids = (
            self._ready(),
            validated(ListRequest, {"k": k, **fields}),
            _ids("users", users),
        )
        arm = arm or (FAIR if FAIR in lists.release.arms else BASELINE)
        with _flags_as_keywords():
            return lists.recommend(user_ids, arm, request)

    def similar(self, item: str | int, k: int = 10, **fields: Any) -> pd.DataFrame:
        """The items that the same people took: rank, item_id, score, supplier, title.

        `fields` are exclude, category, filter and max_per_supplier.
        """
        lists, request, item_ids = (
            self._ready(),
            validated(SimilarRequest, {"k": k, **fields}),
            _ids("item", item),
        )
        if len(item_ids) != 1 or (row := lists.builder.catalogue.row.get(item_ids[0])) is None:
            raise InputError(f"item: no item {item!r}. Give one id from the column item_id.")
        with _flags_as_keywords():
            rows, scores = lists.builder.similar(row, request)
        columns = {"rank": np.arange(1, len(rows) + 1), **lists.columns(np.array(rows, np.int64), scores)}
        return pd.DataFrame(columns, copy=False)

    @property
    def metrics(self) -> pd.DataFrame:
        """One row for each arm, measured on held-out events. No columns if the log was too small for that."""
        release = self._ready().release
        rows = [_flat(release.manifest.metrics.get(arm, {})) for arm in release.arms]
        table = pd.DataFrame(rows, pd.Index(list(release.arms), name="arm"))
        first = [name for name in _HEADLINES if name in table]
        return table[[*first, *table.columns.drop(first)]]

    def __repr__(self) -> str:
        if self._lists is None:
            return f"{self._call()}, not fitted"
        headlines = self._headlines()
        table = [] if headlines.empty else [headlines.to_string(float_format="{:.3f}".format)]
        return "\n".join([self._call(), *self._summary(), *table])

    def _repr_html_(self) -> str:
        if self._lists is None:
            return f"<p><code>{escape(self._call())}</code>, not fitted</p>"
        headlines, lines = self._headlines(), "<br>".join(map(escape, self._summary()))
        table = "" if headlines.empty else headlines.to_html(float_format="{:.3f}".format)
        return f"<div><p><code>{escape(self._call())}</code><br>{lines}</p>{table}</div>"

    def _call(self) -> str:
        given = self.options.model_dump(exclude_unset=True)
        return f"Recommender({', '.join(f'{name}={value!r}' for name, value in given.items())})"

    def _summary(self) -> list[str]:
        release = self._ready().release
        sizes = f"{len(release.users):,} users, {len(release.catalogue):,} items"
        return [
            f"Release {release.id}: {sizes}, {release.demand.sum():,} positives.",
            verdict(release.manifest)[0],
        ]

    def _headlines(self) -> pd.DataFrame:
        return self.metrics.filter(_HEADLINES).dropna(axis="columns", how="all").rename_axis(None)

    def _ready(self) -> "_Lists":
        if self._lists is None:
            raise InputError("This Recommender is not fitted. Call fit, or use Recommender.load(home).")
        return self._lists


class _Lists:
    """A release's lists as DataFrames."""

    def __init__(self, release: Release, since: dict[str, Any] | None = None) -> None:
        """`since` is the answer of `jobs.served_home.load`."""
        since = since or {"edits": {}, "forgotten": [], "events": {}}
        self.release, catalogue = release, LiveCatalogue(release)
        catalogue.apply(since["edits"])
        self.builder = ListBuilder(catalogue)
        self._forgotten = {release.users[index] for index in since["forgotten"]}
        self._recent = RecentLists({user: tuple(map(tuple, rows)) for user, rows in since["events"].items()})
        self._item_ids, self._suppliers, self._titles = (
            pd.array([one or None for one in column], "str")
            for column in (catalogue.ids, catalogue.supplier, catalogue.title)
        )

    @classmethod
    def of_home(cls, home: Path) -> Self:
        registry = Registry(home)
        if not served_home.needs_the_service(home):
            return cls(registry.live())
        since = served_home.ask("load", home)
        return cls(folder.read(registry.folder(since["release"])), since)

    def recommend(self, user_ids: list[str], arm: str, request: ListRequest) -> pd.DataFrame:
        self.builder.scores(arm)  # It refuses an arm that the release lacks.
        # No user has the empty id, so a forgotten one gets the list for a stranger.
        known = ["" if one in self._forgotten else one for one in user_ids]
        more = {}
        if len(known) >= _IN_BLOCKS and not request.for_one_user:
            user, place, rows, scores = self._in_blocks(known, arm, request)
        else:
            listings = [self.builder.recommend(one, arm, request, self._recent) for one in known]
            user = np.arange(len(known)).repeat([len(one.rows) for one in listings])
            place = np.arange(len(user)) - user.searchsorted(user)
            rows = np.array([row for one in listings for row in one.rows], np.int64)
            scores = np.concatenate([np.zeros(0, np.float32), *(one.scores for one in listings)])
            if request.explain:
                more["because"] = pd.Series(
                    [why for one in listings for why in one.because or ()], dtype=object
                )
        first = {"user_id": pd.array(user_ids, "str").take(user), "rank": place + request.offset + 1}
        return pd.DataFrame(first | self.columns(rows, scores) | more, copy=False)

    def columns(self, rows: Ints, scores: Floats) -> dict[str, Any]:
        return {
            "item_id": self._item_ids.take(rows),
            "score": np.array(scores),
            "supplier": self._suppliers.take(rows),
            "title": self._titles.take(rows),
        }

    def _in_blocks(
        self, user_ids: Sequence[str], arm: str, request: ListRequest
    ) -> tuple[Ints, Ints, Ints, Floats]:
        users = self.release.users.indexes(user_ids)
        unknown = np.flatnonzero(users < 0)
        users[unknown] = len(self.release.users) + np.arange(len(unknown))
        newcomers = [user_ids[place] for place in unknown.tolist()]
        at = time.time() if request.moment is None else request.moment
        rows, scores = Batch(self.builder, arm, self._recent, newcomers, at).lists(users, request)
        user, place = np.nonzero(rows >= 0)
        return user, place, rows[user, place], scores[user, place]


def _retrain(home: Path, sources: dict[str, Frame | Path], options: RunOptions) -> tuple[str, bool]:
    """The new release's id, and whether it went live."""
    with tempfile.TemporaryDirectory(prefix="faircda-") as scratch:
        paths = {}
        for name, source in sources.items():
            paths[name] = str(source if isinstance(source, Path) else Path(scratch, f"{name}.parquet"))
            if not isinstance(source, Path):
                parquet.write_table(_to_arrow(name, source), paths[name])
        answer = served_home.ask(
            "publish", home, **paths, **options.model_dump(mode="json", exclude_unset=True)
        )
    return answer["release"], answer["live"]


def _snapshot(name: str, source: Frame | Location) -> Frame | Path:
    """A form that `publish` can read again, though the caller edits their frame or changes directory."""
    if isinstance(source, str | PathLike):
        return Path(source).absolute()
    # A stream can be read only once.
    return source.copy(deep=False) if isinstance(source, pd.DataFrame) else _to_arrow(name, source)


def _to_arrow(name: str, frame: Frame) -> Frame:
    columns = columns_of(name, frame)
    table: Frame = pa.table(
        [arrow_column(values) for _, values in columns], [heading for heading, _ in columns]
    )
    return table


def _ids(argument: str, values: object) -> list[str]:
    if isinstance(values, pd.DataFrame | pa.Table):
        raise InputError(f"{argument}: this is a whole table. Give its column of ids.")
    ids = id_texts(values.to_pylist() if isinstance(values, pa.Array | pa.ChunkedArray) else values)
    for one in ids:
        if not isinstance(one, str):
            raise InputError(f"{argument}: {one!r} is not an id. Give text or a whole number.")
    return ids


def _flat(metrics: dict[str, Any]) -> dict[str, float]:
    """An arm's single numbers, and each group's exposure and demand."""
    numbers = {name: one for name, one in metrics.items() if one is None or isinstance(one, int | float)}
    for group, shares in metrics.get("groups", {}).items():
        numbers |= {f"{share}_{group}": shares[share] for share in ("exposure", "demand")}
    return {name: np.nan if one is None else one for name, one in numbers.items()}


@contextmanager
def _flags_as_keywords() -> Iterator[None]:
    """Messages are written for the command. `Name it with --user-column` becomes `… with user_column`."""

    def keyword(flag: re.Match[str]) -> str:
        name = flag[1].replace("-", "_")
        if field := RunOptions.model_fields.get(name):
            return f"{name}=True" if field.annotation is bool else name
        return name if name == "items" else flag[0]

    try:
        yield
    except FaircdaError as error:
        error.args = (re.sub(r"(?<=\s)--([a-z][a-z-]*)", keyword, str(error)),)
        raise

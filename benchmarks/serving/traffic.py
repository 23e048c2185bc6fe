"""The requests of each scenario, for random users of a release."""

import json
import random
from collections.abc import Iterator
from itertools import pairwise
from urllib.parse import quote, urlencode

from recsys.release.model import BASELINE, FAIR, Release
from service.experiment.plan import DEFAULT, Experiment

MOST_USERS = 100_000
FEEDBACK_BATCH = 100
RECOMMEND, FOLDED_IN = "`/recommend`", "folded-in users"
FIRST_LIST = "the first list after an event, with the event"
LANGUAGES = [f"l{number}" for number in range(10)]
FEEDBACK = f"`/feedback`, batches of {FEEDBACK_BATCH}"


class Traffic:
    def __init__(self, release: Release) -> None:
        self._release, self._random = release, random.Random(0)
        self.items = release.catalogue.ids.tolist()
        users = self._random.sample(range(len(release.users)), min(len(release.users), MOST_USERS))
        # A fifth have fresh feedback: for mooccubex, five times as many as a worker caches.
        self._changed, self._unchanged = users[: len(users) // 5], users[len(users) // 5 :]
        self.users = [quote(release.users[user], safe="") for user in self._unchanged]

    def stored_lists(self) -> list[str]:
        return [self._path(user) for user in self._unchanged]

    def lists(self) -> dict[str, list[str]]:
        release, assign = self._release, Experiment(DEFAULT, 0).assign
        categories = sorted(set(release.catalogue.category))
        in_arm = {
            arm: [self._path(user) for user in self._unchanged if assign(release.users[user])[0] == arm]
            for arm in (BASELINE, FAIR)
        }
        return {
            RECOMMEND: self.stored_lists(),
            **{f"users of `{arm}` alone": paths for arm, paths in in_arm.items()},
            "`exclude` of the top 5": [
                self._path(user, exclude=[self.items[row] for row in release.arms[FAIR].top_items[user, :5]])
                for user in self._unchanged
            ],
            "`category`": [
                self._path(user, category=self._random.choice(categories)) for user in self._unchanged
            ],
            "a `filter` that keeps a tenth": [
                self._post(user, filter={"language": self._random.choice(LANGUAGES)})
                for user in self._unchanged
                if "language" in release.catalogue.attributes
            ],
            "100 `candidates`": [
                self._post(user, candidates=self._random.sample(self.items, 100))
                for user in self._unchanged[:20_000]
            ],
            "`max_per_supplier` of 2": [self._post(user, max_per_supplier=2) for user in self._unchanged],
            "a `context` of 2": [
                self._post(user, context=self._random.sample(self.items, 2)) for user in self._unchanged
            ],
            "`explain`": [self._post(user, explain=True) for user in self._unchanged],
            FOLDED_IN: [self._path(user) for user in self._changed],
            "`/similar`": [
                f"/similar/{quote(item, safe='')}?k=10"
                for item in self._random.sample(self.items, len(self.items))
            ],
        }

    def enrolments(self) -> Iterator[list[dict[str, str]]]:
        """Batches that give each folded-in user one more item."""
        events = [self._event(user, "enroll") for user in self._changed]
        return (events[start : start + 1000] for start in range(0, len(events), 1000))

    def feedback(self) -> list[str]:
        kinds, choice = ["click"] * 4 + ["enroll"], self._random.choice
        batches = (
            [self._event(choice(self._unchanged), choice(kinds)) for _ in range(FEEDBACK_BATCH)]
            for _ in range(2000)
        )
        return [f"/feedback\t{json.dumps(batch)}" for batch in batches]

    def first_lists(self) -> list[str]:
        """A batch of enrolments, then the lists of the batch before, which is stored by then."""
        size, lines = FEEDBACK_BATCH, []
        batches = [self._unchanged[start : start + size] for start in range(0, len(self._unchanged), size)]
        for _ in range(3):
            for earlier, batch in pairwise([batches[-1], *batches]):
                lines.append(f"/feedback\t{json.dumps([self._event(user, 'enroll') for user in batch])}")
                lines += map(self._path, earlier)
        return lines

    def half_invented(self) -> list[str]:
        return [path for user in self._unchanged for path in (self._path(user), "/recommend/invented-#?k=10")]

    def _path(self, user: int, **query: object) -> str:
        user_id = quote(self._release.users[user], safe="")
        return f"/recommend/{user_id}?{urlencode({'k': 10, **query}, doseq=True)}"

    def _post(self, user: int, **body: object) -> str:
        return f"/recommend/{quote(self._release.users[user], safe='')}\t{json.dumps({'k': 10, **body})}"

    def _event(self, user: int, kind: str) -> dict[str, str]:
        return {
            "user_id": self._release.users[user],
            "item_id": self._random.choice(self.items),
            "type": kind,
        }

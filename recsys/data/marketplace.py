"""A simulated course marketplace in which a few suppliers hold half the courses. None of it is real."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from recsys.arrays import Floats, Ints, row_starts
from recsys.io.output import write_csv

USERS, ITEMS, EVENTS = 6_000, 600, 60_000
"""The sizes of the demo's marketplace."""
LOG_NAME, ITEMS_NAME = "simulated-enrolments.csv", "simulated-courses.csv"
END = 1_767_225_600
"""The log ends on 1 January 2026, and begins half a year earlier."""
SPAN = 182 * 86_400

_TOPICS = {
    "Programming": "Python,Rust,Algorithms,Databases",
    "Data": "Statistics,Machine Learning,Visualisation,Forecasting",
    "Business": "Accounting,Marketing,Negotiation,Project Planning",
    "Languages": "Spanish,Mandarin,Arabic,Academic Writing",
    "Science": "Astronomy,Genetics,Chemistry,Climate",
    "Arts": "Drawing,Photography,Music Theory,Typography",
}
_FORMS = ("Introduction to {}", "{} in Practice", "Advanced {}", "{} by Example", "A Workshop in {}")
TOPICS = [(category, topic) for category, topics in _TOPICS.items() for topic in topics.split(",")]

_INTERESTS = np.array([0.55, 0.25, 0.1])
"""The chances that a learner picks from their first, second or third niche; the rest is from anywhere."""
_CURIOSITY = 0.02
_CLICKS = 0.065
"""Sets the CTR of a good list near 3%."""
_LARGE_SUPPLIER_REACH = 1.7
"""How many times as often a large supplier's course is taken as a small one's of the same appeal."""


@dataclass(frozen=True)
class Marketplace:
    """The planted truth. Each course is in one niche of a topic, and a learner likes three niches."""

    seed: int
    supplier: Ints
    """[items]. The lowest numbers are the large suppliers."""
    n_large: int
    niche: Ints
    """[items]"""
    appeal: Floats
    """[items]: how much the learners of its niche like a course, whoever supplies it."""
    interests: Ints
    """[users, 3]: niches."""
    activity: Floats
    """[users]: shares of all visits."""

    @classmethod
    def generate(cls, users: int = USERS, items: int = ITEMS, seed: int = 0) -> "Marketplace":
        random = np.random.default_rng([seed, 0])
        n_suppliers = min(max(2, items // 5), 20 * round(items**0.25 / 1.7))
        n_large = max(1, n_suppliers // 20)
        # Every supplier has a course, and the large ones have half of all.
        large = _spread(items // 2 - n_large, n_large)
        small = n_large + _spread(items - n_suppliers - len(large), n_suppliers - n_large)
        n_niches = max(1, round(items**0.5 / 1.5))
        interests = random.choice(n_niches, (users, len(_INTERESTS)), p=_falling(n_niches))
        activity = random.lognormal(0, 0.6, users)
        return cls(
            seed=seed,
            supplier=random.permutation(np.concatenate([np.arange(n_suppliers), large, small])),
            n_large=n_large,
            niche=random.permutation(items) % n_niches,
            appeal=np.exp(random.normal(0, 0.8, items).clip(-2, 2)),
            interests=interests,
            activity=activity / activity.sum(),
        )

    @cached_property
    def user_ids(self) -> list[str]:
        return [f"learner-{number}" for number in range(1, len(self.activity) + 1)]

    @cached_property
    def item_ids(self) -> list[str]:
        return [f"course-{number}" for number in range(1, len(self.niche) + 1)]

    def liking(self, user: int, items: Ints) -> Floats:
        """The chance of a click on a course that is looked at. The size of its supplier plays no part."""
        interest = (self.niche[items, None] == self.interests[user]) @ _INTERESTS
        pull = _CLICKS * (interest + _CURIOSITY) * self.appeal[items]
        chance: Floats = pull / (1 + pull)
        return chance

    def enrolments(self, events: int) -> tuple[Ints, Ints, Ints]:
        """Distinct (user, item) pairs with their times, oldest first. Fewer, if the pairs run out."""
        random = np.random.default_rng([self.seed, 1])
        n_users, n_items = len(self.activity), len(self.niche)
        keys = self._draw(np.arange(n_users)[:events], random)
        for _ in range(12):
            if (short := events - len(keys)) <= 0:
                break
            users = np.repeat(np.arange(n_users), random.multinomial(short, self.activity))
            keys = np.sort(np.concatenate([keys, self._draw(users, random)]))
            keys = keys[np.diff(keys, prepend=-1) != 0]
        user, item = np.divmod(random.permutation(keys), n_items)
        return user, item, np.sort(random.integers(END - SPAN, END, len(keys)))

    def _draw(self, users: Ints, random: np.random.Generator) -> Ints:
        """One course for each of the users, as user * items + item."""
        order = np.argsort(self.niche, kind="stable")
        weight = self.appeal * np.where(self.supplier < self.n_large, _LARGE_SUPPLIER_REACH, 1)
        reach = np.concatenate([[0], weight[order].cumsum()])
        bounds = reach[row_starts(self.niche, int(self.niche.max()) + 1)]
        interest = np.searchsorted(_INTERESTS.cumsum(), random.random(len(users)))
        roaming = interest == len(_INTERESTS)
        niche = self.interests[users, np.where(roaming, 0, interest)]
        low, high = np.where(roaming, 0, bounds[niche]), np.where(roaming, reach[-1], bounds[niche + 1])
        item = order.take(np.searchsorted(reach, random.uniform(low, high), side="right") - 1, mode="clip")
        keys: Ints = users * len(order) + item
        return keys

    def write(self, folder: Path, events: int) -> tuple[Path, Path]:
        """The paths of the log and of the items file."""
        user, item, time = self.enrolments(events)
        user_ids, item_ids = pa.array(self.user_ids), pa.array(self.item_ids)
        batches = (slice(start, start + 1_000_000) for start in range(0, max(len(user), 1), 1_000_000))
        write_csv(
            folder / LOG_NAME,
            (
                {
                    "user_id": user_ids.take(user[at]),
                    "item_id": item_ids.take(item[at]),
                    "timestamp": time[at],
                }
                for at in batches
            ),
        )
        topics = [TOPICS[niche * 5 % len(TOPICS)] for niche in self.niche.tolist()]
        titles = [_FORMS[at % len(_FORMS)].format(topic) for at, (_, topic) in enumerate(topics)]
        courses = {
            "item_id": item_ids,
            "supplier": [f"Simulated School {number + 1:03}" for number in self.supplier.tolist()],
            "title": [f"{title} {number}" for number, title in enumerate(titles, 101)],
            "category": [category for category, _ in topics],
        }
        write_csv(folder / ITEMS_NAME, courses)
        return folder / LOG_NAME, folder / ITEMS_NAME


def write_marketplace(
    folder: Path | str, users: int = USERS, items: int = ITEMS, events: int = EVENTS, seed: int = 0
) -> tuple[Path, Path]:
    """Write a simulated log and its items file, and give their paths."""
    return Marketplace.generate(users, items, seed).write(Path(folder), events)


def _spread(courses: int, suppliers: int) -> Ints:
    """A supplier for each of so many courses, the first ones getting more."""
    return np.searchsorted(_falling(suppliers).cumsum(), np.arange(courses) / max(courses, 1))


def _falling(count: int) -> Floats:
    """Shares that sum to one and fall with a power of the rank."""
    weights = np.arange(1, count + 1) ** -0.3
    shares: Floats = weights / weights.sum()
    return shares

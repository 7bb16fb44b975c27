"""Generates a shop of any size: a catalogue, and the visits of shoppers who have tastes.

Items stand in aisles, each of one kind of product. A shopper returns to a few aisles and favours a brand.
A visit views items of one aisle, may go on to cart and buy one, and may add its companion from another aisle.
"""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from app.demo.products import BRANDS, COLOURS, PRODUCTS, STYLES
from engine.events import DAY, DEFAULT_BEHAVIORS, SECOND, now

Integers = NDArray[np.int64]

VIEW, FAVORITE, CART, BUY = range(4)
AISLE_ITEMS = 200
MOST_VIEWS = 8
BLOCK_EVENTS = 250_000
STEP_SECONDS = 45
# After its views, a visit may take these steps: favorite, cart, view and cart a companion, buy each.
STEPS = np.array([VIEW] * MOST_VIEWS + [FAVORITE, CART, VIEW, CART, BUY, BUY])
COMPANION_STEPS = [MOST_VIEWS + 2, MOST_VIEWS + 3, MOST_VIEWS + 5]
GOES_WITH = np.array([[other.noun for other in PRODUCTS].index(product.goes_with) for product in PRODUCTS])


@dataclass(frozen=True)
class ShopSize:
    """Exactly this many events and items. Ids run from u0 and i0; low numbers are the most active."""

    events: int = 20_000
    users: int = 800
    items: int = 480
    days: int = 30


@dataclass(frozen=True)
class ShopFiles:
    items: Path
    events: Path


def write_shop(folder: Path, size: ShopSize, *, seed: int = 0, end: int | None = None) -> ShopFiles:
    """Write items.csv and events.csv, whose last event is no later than the moment `end` (default: now)."""
    folder.mkdir(parents=True, exist_ok=True)
    files = ShopFiles(folder / "items.csv", folder / "events.csv")
    shop = _Shop(size, np.random.default_rng(seed))
    with files.items.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(shop.catalogue())
    with files.events.open("w", encoding="utf-8") as file:
        file.writelines(shop.log((now() if end is None else end) // SECOND))
    return files


class _Shop:
    """Item i stands in aisle i % aisles, at place i // aisles. Early places sell best."""

    def __init__(self, size: ShopSize, random: np.random.Generator) -> None:
        self.size, self.random = size, random
        self.aisles = min(size.items, len(PRODUCTS) * max(1, size.items // (AISLE_ITEMS * len(PRODUCTS))))
        self.places = -(-size.items // self.aisles)
        self.kinds = np.arange(size.items) % self.aisles % len(PRODUCTS)
        usual = np.array([product.usual_price for product in PRODUCTS])[self.kinds]
        self.prices = np.round(np.ceil(usual * random.lognormal(0, 0.3, size.items)) - 0.01, 2)
        home = self._skewed(self.aisles, size.users, 1.5)
        self.tastes = np.stack(
            [home, self._companion_aisle(home), self._skewed(self.aisles, size.users, 1.5)]
        )
        self.favourite_brands = random.integers(0, len(BRANDS), size.users)

    def catalogue(self) -> Iterator[tuple[object, ...]]:
        yield "item_id", "title", "description", "brand", "categories", "price", "available", "colour"
        styles = self.random.integers(0, len(STYLES), self.size.items).tolist()
        for item, (kind, price, style) in enumerate(
            zip(self.kinds.tolist(), self.prices.tolist(), styles, strict=True)
        ):
            product, (place, aisle) = PRODUCTS[kind], divmod(item, self.aisles)
            brand, colour = BRANDS[(place + aisle) % len(BRANDS)], COLOURS[place % len(COLOURS)]
            shelf = (
                product.shelf
                if self.aisles <= len(PRODUCTS)
                else f"{product.shelf} {aisle // len(PRODUCTS) + 1}"
            )
            title = f"{brand} {STYLES[style]} {product.noun}, {colour}"
            description = f"A generated product: {product.noun.lower()} in {colour.lower()}, by {brand}."
            yield (
                f"i{item}",
                title,
                description,
                brand,
                f"{product.department}|{shelf}",
                price,
                "true",
                colour,
            )

    def log(self, end: int) -> Iterator[str]:
        """CSV lines, made a block of time after another so that memory stays flat."""
        yield "user_id,item_id,event,timestamp,order_id,value\n"
        span = self.size.days * DAY // SECOND
        start = end - span - len(STEPS) * STEP_SECONDS
        for done in range(0, self.size.events, BLOCK_EVENTS):
            count = min(BLOCK_EVENTS, self.size.events - done)
            opens, length = start + span * done // self.size.events, span * count // self.size.events
            for user, item, step, at, visit, price in zip(*self._block(count, opens, length), strict=True):
                order = f"o{done + visit},{price}" if step == BUY else ","
                yield f"u{user},i{item},{DEFAULT_BEHAVIORS[step]},{at},{order}\n"

    def _block(self, count: int, opens: int, length: int) -> list[list[int]]:
        """Columns for `count` events of visits that start within `length` seconds, oldest first."""
        visits = count // 2 + 1  # each has two views or more
        users = self._skewed(self.size.users, visits, 1.6)
        items, taken = self._visits(users)
        starts = opens + self.random.integers(0, length + 1, visits)
        moments = starts[:, None] + np.cumsum(
            self.random.integers(5, STEP_SECONDS, taken.shape) * taken, axis=1
        )
        visit, step = (index[:count] for index in np.nonzero(taken))
        order = np.argsort(moments[visit, step], kind="stable")
        visit, step = visit[order], step[order]
        item = items[visit, step]
        columns = users[visit], item, STEPS[step], moments[visit, step], visit, self.prices[item]
        return [column.tolist() for column in columns]

    def _visits(self, users: Integers) -> tuple[Integers, NDArray[np.bool_]]:
        """The item of each step, and whether the visit takes that step: both (visits, steps)."""
        visits, brands = len(users), len(BRANDS)
        usual = self.tastes[self._skewed(len(self.tastes), visits, 1.5), users]
        aisle = np.where(self._chance(0.85, visits), usual, self._skewed(self.aisles, visits, 2))
        places = self._skewed(self.places, (visits, len(STEPS)), 2)
        branded = places - places % brands + ((self.favourite_brands[users] - aisle) % brands)[:, None]
        places = np.where(self._chance(0.35, places.shape), branded, places)

        views = 2 + self._skewed(MOST_VIEWS - 1, visits, 1.5)
        chosen = places[np.arange(visits), views - 1 - self._skewed(views, visits, 2)]
        places[:, MOST_VIEWS:] = chosen[:, None]
        items = places * self.aisles + aisle[:, None]
        items[:, COMPANION_STEPS] = (chosen * self.aisles + self._companion_aisle(aisle))[:, None]

        favorite = self._chance(0.15, visits)
        cart = self._chance(np.where(favorite, 0.7, 0.45), visits)
        companion, buy = cart & self._chance(0.45, visits), cart & self._chance(0.7, visits)
        later = np.stack([favorite, cart, companion, companion, buy, buy & companion], axis=1)
        return items % self.size.items, np.hstack([np.arange(MOST_VIEWS) < views[:, None], later])

    def _companion_aisle(self, aisle: Integers) -> Integers:
        kind = aisle % len(PRODUCTS)
        return np.asarray((aisle - kind + GOES_WITH[kind]) % self.aisles)

    def _skewed(self, below: int | Integers, shape: int | tuple[int, ...], power: float) -> Integers:
        """Whole numbers under `below`. A higher power makes the low ones likelier."""
        return (self.random.random(shape) ** power * below).astype(np.int64)

    def _chance(self, share: float | NDArray[np.float64], shape: int | tuple[int, ...]) -> NDArray[np.bool_]:
        return self.random.random(shape) < share

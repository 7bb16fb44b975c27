"""The models' candidates for one shopper, and what the models think of each.

None of it depends on the clock or the request, so it is kept until the shopper's next event.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine import covisitation
from engine.arrays import NO_SLOTS, Array, Floats, Slots, best, dots, first_new, kernel, locate
from engine.covisitation import CHANNELS, Spread
from engine.history import MODEL_ITEMS, PRODUCT, Summary
from engine.shopper import Shopper
from engine.trained import Trained

# Columns of `Opinions`, after the co-visitation channels. A gap is how far a score is below the best found.
LINK_SHARE, DBMR_GAP, DNCLR_GAP, TEXT_MEAN, TEXT_NEAREST, SOURCE = range(CHANNELS, CHANNELS + 6)
OPINIONS = SOURCE
# One byte each, since every cached shopper holds them: STEPS * sqrt(value).
# SOURCE is whole: `Spread.sources` plus 1, or 0.
Opinions = NDArray[np.uint8]
STEPS = 48.0
NO_OPINIONS: Opinions = np.zeros((1, SOURCE + 1), np.uint8)

FROM_LINKS = 60
FROM_DBMR = 30
FROM_DNCLR = 24
FROM_TEXT = 30
TEXT_COMPARED = 8
OBJECT_BYTES = 550


class Yardsticks(NamedTuple):
    """The best that each source found, which other candidates are measured against."""

    pull: float
    dbmr: float
    dnclr: float


@dataclass(slots=True)
class Shortlist:
    """The first `retrieved` slots are the models' candidates; the rest were only asked about."""

    stamp: tuple[int, int]
    slots: Slots
    opinions: Opinions
    retrieved: int
    yardsticks: Yardsticks

    @property
    def nbytes(self) -> int:
        return OBJECT_BYTES + self.slots.nbytes + self.opinions.nbytes


class Appraiser:
    """Retrieves candidates for one shopper, and gives the models' opinions of any product."""

    def __init__(self, trained: Trained, shopper: Shopper, summary: Summary) -> None:
        self._trained = trained
        arrays, shop, touched = trained.arrays, trained.shop, summary.touched[:MODEL_ITEMS]
        self._own = touched[:, PRODUCT].astype(np.int32)
        self._own_rows = trained.rows(self._own)
        self.taste = trained.taste(shopper, summary)
        self._spread = covisitation.spread(
            arrays["links"],
            arrays["link_strengths"],
            touched,
            self._own_rows,
            len(shop.behaviors),
            shop.marks,
        )

    def shortlist(self, stamp: tuple[int, int]) -> Shortlist:
        """Distinct candidates that the shopper has not touched, with no opinions yet."""
        trained, taste, own, marks = self._trained, self.taste, self._own, self._trained.shop.marks
        pulls, dnclr_query = covisitation.pull(self._spread.channels), taste.dnclr_query
        # The nearest items are often the shopper's own, so each source looks that much further.
        extra = min(len(own), FROM_LINKS)
        strongest = best(pulls, FROM_LINKS + extra)
        by_links = trained.shop.catalogue.product_of[trained.slot_of[self._spread.rows[strongest]]]
        by_dbmr = self._nearest("dbmr_items", taste.dbmr, FROM_DBMR + extra // 2)
        by_dnclr = self._nearest("dnclr_items", dnclr_query, FROM_DNCLR + extra // 4)
        by_text = self._nearest("text_items", taste.text, FROM_TEXT + extra // 4)
        sources = (by_links, FROM_LINKS), (by_dbmr, FROM_DBMR), (by_dnclr, FROM_DNCLR), (by_text, FROM_TEXT)
        found = np.concatenate([first_new(slots, own, count, marks) for slots, count in sources])
        found = first_new(found, NO_SLOTS, len(found), marks)
        yardsticks = Yardsticks(
            float(pulls[strongest[0]]) if len(strongest) else 1.0,
            sum(trained.dbmr_scores(taste, by_dbmr[:1]).tolist(), 0.0),
            sum(dots(trained.arrays["dnclr_items"], trained.rows(by_dnclr[:1]), dnclr_query).tolist(), 0.0),
        )
        return Shortlist(stamp, found, NO_OPINIONS[:0], len(found), yardsticks)

    def opinions(self, slots: Slots, yardsticks: Yardsticks) -> Opinions:
        trained, taste = self._trained, self.taste
        rows = trained.rows(slots)
        opinions = _opinions(
            self._spread,
            locate(np.maximum(rows, 0), self._spread.rows, trained.shop.marks)[0],
            rows,
            trained.dbmr_scores(taste, slots),
            trained.dnclr_scores(taste, slots),
            yardsticks,
        )
        if taste.text is not None:
            _compare_text(
                opinions, trained.arrays["text_items"], rows, self._own_rows[:TEXT_COMPARED], taste.text
            )
        return opinions

    def _nearest(self, table: str, query: Floats | None, count: int) -> Slots:
        if query is None or table not in self._trained.bundle.indexes or not query.any():
            return NO_SLOTS
        return self._trained.nearest(table, query, count)


@kernel
def _fixed(value: float) -> int:
    return int(min(STEPS * np.sqrt(max(value, 0.0)) + 0.5, 255.0))


@kernel
def _opinions(
    spread: Spread, places: Slots, rows: Slots, dbmr: Floats, dnclr: Floats, yardsticks: Yardsticks
) -> Opinions:
    opinions = np.zeros((len(rows), SOURCE + 1), np.uint8)
    pulls = covisitation.pull(spread.channels)
    for position, place in enumerate(places):
        if place >= 0 and rows[position] >= 0:
            for channel in range(CHANNELS):
                # Strengths are cosines, mostly near zero; the root spreads them out.
                opinions[position, channel] = _fixed(10 * np.sqrt(spread.channels[place, channel]))
            opinions[position, LINK_SHARE] = _fixed(10 * pulls[place] / yardsticks.pull)
            opinions[position, SOURCE] = spread.sources[place] + 1 if spread.sources[place] < 255 else 0
        # The shopper's own items may score above the best that was retrieved.
        opinions[position, DBMR_GAP] = _fixed(3 + yardsticks.dbmr - dbmr[position])
        opinions[position, DNCLR_GAP] = _fixed(8 + yardsticks.dnclr - dnclr[position])
    return opinions


@kernel
def _compare_text(opinions: Array, vectors: Floats, rows: Slots, own_rows: Slots, mean: Floats) -> None:
    for position, similarity in enumerate(dots(vectors, rows, mean)):
        opinions[position, TEXT_MEAN] = _fixed(4 * (0.25 + similarity))
    for rank, own in enumerate(own_rows):
        if own < 0:
            continue
        for position, similarity in enumerate(dots(vectors, rows, vectors[own])):
            if rows[position] != own and _fixed(4 * similarity) > opinions[position, TEXT_NEAREST]:
                opinions[position, TEXT_NEAREST] = _fixed(4 * similarity)
                if similarity > 0.6 and not opinions[position, covisitation.STRONGEST]:
                    opinions[position, SOURCE] = 2 * rank + 1

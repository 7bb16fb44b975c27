"""Asks the models about one shopper, for one request, and only what the shopper's shortlist does not say."""

from functools import cached_property

import numpy as np

from engine import covisitation
from engine.arrays import NO_SLOTS, Array, Floats, Slots, best, dots, first_new, joined, kernel, locate
from engine.covisitation import CHANNELS, Spread
from engine.history import MODEL_ITEMS, PRODUCT, Summary
from engine.shopper import Shopper
from engine.shortlist import (
    DBMR_GAP,
    DNCLR_GAP,
    LINK_SHARE,
    NO_OPINIONS,
    SOURCE,
    STEPS,
    TEXT_MEAN,
    TEXT_NEAREST,
    Opinions,
    Shortlist,
    Yardsticks,
)
from engine.trained import Taste, Trained

FROM_LINKS = 60
FROM_DBMR = 30
FROM_DNCLR = 24
FROM_TEXT = 30
TEXT_COMPARED = 8
LONGEST_SHORTLIST = 400


class Appraiser:
    """Retrieves candidates for one shopper, and gives the models' opinions of any product."""

    def __init__(self, trained: Trained, shopper: Shopper, summary: Summary) -> None:
        self._trained, self._shopper, self._summary = trained, shopper, summary
        self._marks = trained.shop.marks
        self.shortlist = (
            Shortlist.unpacked(shopper.shortlist) if trained.remembers(shopper) else self._retrieve()
        )

    @cached_property
    def taste(self) -> Taste:
        return self._trained.taste(self._shopper, self._summary)

    def opinions(self, slots: Slots, keep: bool) -> tuple[Opinions, Slots]:
        """The opinions, and each slot's place among them. With `keep`, new ones join the shortlist."""
        held, opinions, retrieved, yardsticks = self.shortlist
        (held, places), known = joined(held, slots, self._marks), opinions.shape[1]
        if known < len(held):
            opinions = np.concatenate((opinions, self._appraise(held[known:])), axis=1)
            if keep or not known:
                kept = len(held) if keep and len(held) <= LONGEST_SHORTLIST else retrieved
                self._shopper.shortlist = Shortlist(held, opinions, retrieved, yardsticks).packed(kept)
                self._shopper.stamp = self._trained.stamp
        return opinions, places

    @cached_property
    def _spread(self) -> Spread:
        trained, touched = self._trained, self._summary.touched[:MODEL_ITEMS]
        return trained.spread(touched, self.taste.rows)

    def _retrieve(self) -> Shortlist:
        """Distinct candidates that the shopper has not touched, with no opinions yet."""
        trained, taste, spread, marks = self._trained, self.taste, self._spread, self._marks
        own, dnclr_query = self._summary.touched[:MODEL_ITEMS, PRODUCT].astype(np.int32), taste.dnclr_query
        # The nearest items are often the shopper's own, so each source looks that much further.
        extra = min(len(own), FROM_LINKS)
        strongest = best(spread.pulls, FROM_LINKS + extra)
        by_links = trained.products(spread.rows.take(strongest))
        by_dbmr = self._nearest("dbmr_items", taste.dbmr, FROM_DBMR + extra // 2)
        by_dnclr = self._nearest("dnclr_items", dnclr_query, FROM_DNCLR + extra // 4)
        by_text = self._nearest("text_items", taste.text, FROM_TEXT + extra // 4)
        found = _shares_of(by_links, by_dbmr, by_dnclr, by_text, own, marks)
        yardsticks = Yardsticks(
            spread.pulls.item(strongest.item(0)) if len(strongest) else 1.0,
            self._first_score("dbmr_items", by_dbmr, taste.dbmr),
            self._first_score("dnclr_items", by_dnclr, dnclr_query),
        )
        return Shortlist(found, NO_OPINIONS, len(found), yardsticks)

    def _nearest(self, table: str, query: Floats | None, count: int) -> Slots:
        if query is None or table not in self._trained.bundle.indexes or not np.count_nonzero(query):
            return NO_SLOTS
        return self._trained.nearest(table, query, count)

    def _first_score(self, table: str, slots: Slots, query: Floats) -> float:
        trained = self._trained
        return dots(trained.arrays[table], trained.rows(slots[:1]), query).item() if len(slots) else 0.0

    def _appraise(self, slots: Slots) -> Opinions:
        trained, taste = self._trained, self.taste
        rows = trained.rows(slots)
        opinions = _opinions(
            *self._spread,
            rows,
            trained.dbmr_scores(taste, slots),
            trained.dnclr_scores(taste, slots),
            *self.shortlist.yardsticks,
            self._marks,
        )
        if taste.text is not None:
            _compare_text(
                opinions, trained.arrays["text_items"], rows, taste.rows[:TEXT_COMPARED], taste.text
            )
        return opinions


@kernel
def _shares_of(
    by_links: Slots, by_dbmr: Slots, by_dnclr: Slots, by_text: Slots, own: Slots, marks: Slots
) -> Slots:
    found = first_new(by_links, own, FROM_LINKS, marks)
    for slots, count in ((by_dbmr, FROM_DBMR), (by_dnclr, FROM_DNCLR), (by_text, FROM_TEXT)):
        found = joined(found, first_new(slots, own, count, marks), marks)[0]
    return found


@kernel
def _fixed(value: float) -> int:
    return int(min(np.float32(STEPS) * np.sqrt(np.float32(max(value, 0))) + np.float32(0.5), np.float32(255)))


@kernel
def _opinions(
    reached: Slots,
    channels: Floats,
    pulls: Floats,
    sources: Slots,
    rows: Slots,
    dbmr: Floats,
    dnclr: Floats,
    best_pull: float,
    best_dbmr: float,
    best_dnclr: float,
    marks: Slots,
) -> Opinions:
    opinions = np.zeros((SOURCE + 1, len(rows)), np.uint8)
    for position, place in enumerate(locate(rows, reached, marks)):
        if place >= 0:
            for channel in range(CHANNELS):
                # Strengths are cosines, mostly near zero; the root spreads them out.
                opinions[channel, position] = _fixed(np.float32(10) * np.sqrt(channels[place, channel]))
            opinions[LINK_SHARE, position] = _fixed(10 * pulls[place] / best_pull)
            opinions[SOURCE, position] = sources[place] + 1 if sources[place] < 255 else 0
        # The shopper's own items may score above the best that was retrieved.
        opinions[DBMR_GAP, position] = _fixed(3 + best_dbmr - dbmr[position])
        opinions[DNCLR_GAP, position] = _fixed(8 + best_dnclr - dnclr[position])
    return opinions


@kernel
def _compare_text(opinions: Array, vectors: Floats, rows: Slots, own_rows: Slots, mean: Floats) -> None:
    for position, similarity in enumerate(dots(vectors, rows, mean)):
        opinions[TEXT_MEAN, position] = _fixed(4 * (0.25 + similarity))
    for rank, own in enumerate(own_rows):
        if own < 0:
            continue
        for position, similarity in enumerate(dots(vectors, rows, vectors[own])):
            if rows[position] != own and _fixed(4 * similarity) > opinions[TEXT_NEAREST, position]:
                opinions[TEXT_NEAREST, position] = _fixed(4 * similarity)
                if similarity > 0.6 and not opinions[covisitation.STRONGEST, position]:
                    opinions[SOURCE, position] = 2 * rank + 1

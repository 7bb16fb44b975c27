"""A bundle joined to a shop's slots, and a shopper's vectors in its models."""

from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.arrays import Array, Floats, Slots, dots, kernel
from engine.bundle import Bundle
from engine.covisitation import Spread, spread
from engine.events import UNDATED
from engine.history import AT, BEHAVIOR_BITS, CODE, LATEST, MODEL_ITEMS, PRODUCT, SLOT, Events, Summary
from engine.join import Join
from engine.manifest import BundleError
from engine.paths import path_weights
from engine.shop import Shop
from engine.shopper import Shopper
from engine.vocabulary import stable_key

# DNCLR's tables end in untrained rows. An item that it never saw borrows one, and so can be recalled.
SPARE_ROWS = 1024

_serials = count(1)


class DnclrState(NamedTuple):
    """u_feature and the GRU's states, ready for a candidate to attend to: [1, states, ...]."""

    keys: Floats
    biases: Floats
    values: Floats


class Taste(NamedTuple):
    """One shopper in each model's space. `rows` are those of the products that the models read."""

    rows: Slots
    dbmr: Floats
    dnclr: DnclrState
    text: Floats | None

    @property
    def dnclr_query(self) -> Floats:
        """For FAISS. u_timing depends on the candidate, so this is it for one that resembles no event."""
        return search_query(self.dnclr.biases[0], self.dnclr.values[0])


@kernel
def search_query(biases: Floats, values: Floats) -> Floats:
    query, total = np.zeros(values.shape[1], np.float32), 0.0
    for state in range(len(values)):
        total += np.exp(biases[state, 0])
    for state in range(len(values)):
        weight = np.float32(np.exp(biases[state, 0]) / total)
        for column in range(len(query)):
            query[column] += weight * values[state, column]
    return query


class Trained:
    """Translates between the shop's slots and the bundle's rows, and runs the per-user networks."""

    def __init__(self, shop: Shop, bundle: Bundle, join: Join | None = None) -> None:
        manifest = bundle.manifest
        if manifest.behaviors != shop.behaviors.names:
            raise BundleError(
                f"The model {bundle.version} was trained on the behaviors {','.join(manifest.behaviors)}. "
                "Set NEXTBUY_BEHAVIORS to those, or train again."
            )
        self.shop, self.bundle, self.arrays = shop, bundle, bundle.arrays
        self._serial = next(_serials)
        self.slot_of, self._row_of = (join or Join.of(shop, bundle)).completed(shop, bundle)
        self._axis_of = np.full(len(shop.behaviors), -1, np.int64)
        self._axis_of[list(manifest.modelled)] = np.arange(len(manifest.modelled))
        self._anonymous = (
            np.zeros((1, self.arrays["dbmr_items"].shape[1]), np.float32),
            np.zeros((1, len(manifest.modelled) + 1, self.arrays["dnclr_items"].shape[1]), np.float32),
        )

    @property
    def stamp(self) -> int:
        """Differs between models, and changes when variants are regrouped."""
        return self._serial << 32 | self.shop.catalogue.grouping_revision

    def remembers(self, shopper: Shopper) -> bool:
        """Whether the shopper's shortlist is this model's, and still good."""
        return shopper.stamp == self.stamp

    def rows(self, slots: Array) -> Slots:
        """Each slot's row, or -1."""
        return _rows(slots.astype(np.int32, copy=False), self._row_of)

    def products(self, rows: Slots) -> Slots:
        return self.shop.catalogue.product_of.take(self.slot_of.take(rows))

    def nearest(self, table: str, query: Floats, count: int) -> Slots:
        """The products nearest to a vector."""
        return self.products(self.bundle.indexes[table].search(query, count))

    def spread(self, touched: Array, rows: Slots) -> Spread:
        links, strengths, shop = self.arrays["links"], self.arrays["link_strengths"], self.shop
        return Spread(*spread(links, strengths, touched, rows, len(shop.behaviors), shop.marks))

    def taste(self, shopper: Shopper, summary: Summary) -> Taste:
        """Works for a shopper whom training never saw: they only lack an id embedding."""
        touched = summary.touched[:MODEL_ITEMS]
        rows = self.rows(touched[:, PRODUCT])
        dbmr_id, dnclr_id = self._id_embeddings(shopper) if len(touched) else self._anonymous
        return Taste(
            rows,
            self._dbmr(dbmr_id, touched, rows),
            self._dnclr(dnclr_id, summary.events),
            self._text(touched, rows),
        )

    def dbmr_scores(self, taste: Taste, slots: Slots) -> Floats:
        """Eq. 12."""
        return dots(self.arrays["dbmr_items"], self.rows(slots), taste.dbmr)

    def dnclr_scores(self, taste: Taste, slots: Slots) -> Floats:
        rows = _rows_or_spares(slots, self._row_of, self.shop.vocabulary.keys, len(self.slot_of))
        items = self.arrays["dnclr_items"].take(rows, axis=0)
        scores: Floats = self.bundle.networks["dnclr_score"](items=items, **taste.dnclr._asdict())[0][0]
        return scores

    def _id_embeddings(self, shopper: Shopper) -> tuple[Floats, Floats]:
        users = self.bundle.users
        if users is None or shopper.user_id is None or shopper.cleared_at >= self.bundle.manifest.snapshot_at:
            return self._anonymous
        key = stable_key(shopper.user_id)
        row = self.bundle.user_keys.searchsorted(key)
        if row == len(users) or self.bundle.user_keys[row] != key:
            return self._anonymous
        return users["dbmr"][row : row + 1], users["dnclr"][row : row + 1]

    def _dbmr(self, own: Floats, touched: NDArray[np.int64], rows: Slots) -> Floats:
        behaviors = len(self.bundle.manifest.modelled)
        means, weights = _path_means(self.arrays["dbmr_messages"], touched, rows, self._axis_of, behaviors)
        vector: Floats = self.bundle.networks["dbmr_user"](own=own, means=means, weights=weights)[0][0]
        return vector

    def _dnclr(self, own: Floats, events: Events) -> DnclrState:
        manifest = self.bundle.manifest
        products = self.shop.catalogue.product_of.take(events[:, SLOT])
        rows = _rows_or_spares(products, self._row_of, self.shop.vocabulary.keys, len(self.slot_of))
        neighbours, neighbour_layers, present, sequence, steps = _dnclr_inputs(
            self.arrays["dnclr_layers"],
            events,
            rows,
            self._axis_of,
            manifest.neighbours,
            manifest.sequence_length,
        )
        return DnclrState(
            *self.bundle.networks["dnclr_user"](
                own=own,
                neighbours=neighbours,
                neighbour_layers=neighbour_layers,
                present=present,
                sequence=sequence,
                steps=steps,
            )
        )

    def _text(self, touched: NDArray[np.int64], rows: Slots) -> Floats | None:
        if "text_items" not in self.arrays:
            return None
        return _text_mean(self.arrays["text_items"], touched, rows, len(self._axis_of))


@kernel
def _rows(slots: Slots, row_of: Slots) -> Slots:
    rows = np.empty(len(slots), np.int32)
    for position, slot in enumerate(slots):
        rows[position] = row_of[slot] if slot < len(row_of) else -1
    return rows


@kernel
def _rows_or_spares(slots: Slots, row_of: Slots, keys: Array, first_spare: int) -> Slots:
    rows = _rows(slots, row_of)
    for position, slot in enumerate(slots):
        if rows[position] < 0:
            rows[position] = first_spare + keys[slot] % SPARE_ROWS
    return rows


@kernel
def _path_means(
    messages: Floats, touched: Array, rows: Slots, axis_of: Array, behaviors: int
) -> tuple[Floats, Floats]:
    """For each path j -> k, the mean message of the behavior-k items; and its weight."""
    means = np.zeros((1, behaviors, behaviors, messages.shape[2]), np.float32)
    set_counts = np.zeros((1, 1 << behaviors), np.int64)
    for code, axis in enumerate(axis_of):
        members = 0
        for rank, row in enumerate(rows):
            members += row >= 0 and touched[rank, BEHAVIOR_BITS] >> code & 1
        for rank, row in enumerate(rows):
            if row >= 0 and touched[rank, BEHAVIOR_BITS] >> code & 1:
                for source in range(axis + 1):
                    mean, message = means[0, axis, source], messages[row, axis * (axis + 1) // 2 + source]
                    for column in range(len(mean)):
                        mean[column] += message[column] * np.float32(1 / members)
    for rank, row in enumerate(rows):
        bits = 0
        for code, axis in enumerate(axis_of):
            if axis >= 0:
                bits |= (touched[rank, BEHAVIOR_BITS] >> code & 1) << axis
        set_counts[0, bits] += row >= 0
    return means, path_weights(set_counts)


@kernel
def _dnclr_inputs(
    layers: Floats, events: Events, rows: Slots, axis_of: Array, fan_out: int, length: int
) -> tuple[Floats, Floats, Floats, Floats, Array]:
    """The rows of each behavior's newest events and of the last T dated ones, padded at the start."""
    behaviors, width = layers.shape[1] - 1, layers.shape[2]
    neighbours = np.zeros((1, behaviors, fan_out, width), np.float32)
    neighbour_layers = np.zeros((1, behaviors, fan_out, width), np.float32)
    present = np.zeros((1, behaviors, fan_out), np.float32)
    sequence = np.zeros((1, length, width), np.float32)
    steps = np.full((1, length), behaviors, np.int64)
    room = np.full(behaviors, fan_out)
    for position in range(len(events) - 1, -1, -1):
        code, row = events[position, CODE], rows[position]
        axis = axis_of[code] if code >= 0 else -1
        if axis >= 0 and room[axis] > 0:
            room[axis] -= 1
            present[0, axis, room[axis]] = 1
            for column in range(width):
                neighbours[0, axis, room[axis], column] = layers[row, 0, column]
                neighbour_layers[0, axis, room[axis], column] = layers[row, 1 + axis, column]
        if axis >= 0 and length > 0 and events[position, AT] != UNDATED:
            length -= 1
            steps[0, length] = axis
            for column in range(width):
                sequence[0, length, column] = layers[row, 0, column]
    return neighbours, neighbour_layers, present, sequence, steps


@kernel
def _text_mean(vectors: Floats, touched: Array, rows: Slots, behaviors: int) -> Floats:
    """The direction of what the shopper touched. Purchases and recent items count for more."""
    mean = np.zeros(vectors.shape[1], np.float32)
    for rank, row in enumerate(rows):
        if row >= 0:
            weight = 1.0 + (touched[rank, BEHAVIOR_BITS] >> behaviors - 1)
            weight *= 1.0 if touched[rank, LATEST] == UNDATED else 1 / (3 + rank)
            for column in range(len(mean)):
                mean[column] += weight * vectors[row, column]
    length = np.float32(1e-12)
    for value in mean:
        length += value * value
    for column in range(len(mean)):
        mean[column] /= length**0.5
    return mean

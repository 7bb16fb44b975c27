"""What a worker keeps in compact form comes back as it went in."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from engine.events import REFUND_CODE, REMOVE_CODE
from engine.packed_events import pack, pack_one, unpack
from engine.ragged import Ragged
from engine.shortlist import SOURCE, Shortlist, Yardsticks

SLOTS = 5
EVENT = st.tuples(
    st.integers(0, 2**28 - 1), st.sampled_from([REFUND_CODE, REMOVE_CODE, *range(8)]), st.integers(0, 2**62)
)


@given(st.lists(st.tuples(st.integers(0, SLOTS - 1), st.lists(st.integers(-9, 9), max_size=12)), max_size=40))
def test_ragged_rows_are_the_last_ones_written(writes):
    ragged, expected = Ragged(np.int64), {slot: [] for slot in range(SLOTS)}
    ragged.grow(SLOTS)
    for slot, row in writes:
        ragged.replace([slot], np.array(row), [len(row)])
        expected[slot] = row
        assert {slot: ragged[slot].tolist() for slot in expected} == expected


def test_rewriting_a_row_does_not_grow_memory():
    ragged = Ragged(np.int64)
    ragged.grow(SLOTS)
    for number in range(5000):
        ragged.replace([number % SLOTS], np.full(10, number), [10])
    assert len(ragged.values) < 2 * 10 * SLOTS


@given(st.lists(EVENT, max_size=20))
def test_packed_events_unpack_to_themselves(rows):
    events = np.array(rows, np.int64).reshape(-1, 3)
    assert unpack(pack(events)).tolist() == events.tolist()
    assert pack(events) == b"".join(pack_one(*row) for row in rows)


@given(st.integers(0, 50), st.integers(0, 50))
def test_a_packed_shortlist_keeps_its_first_slots(kept, dropped):
    random, count = np.random.default_rng(kept), kept + dropped
    slots = random.integers(2**31, size=count, dtype=np.int32)
    opinions = random.integers(256, size=(SOURCE + 1, count), dtype=np.uint8)
    shortlist = Shortlist(slots, opinions, kept // 2, Yardsticks(0.1, -2.5, 7.0))
    unpacked = Shortlist.unpacked(shortlist.packed(kept))
    assert unpacked.slots.tolist() == slots[:kept].tolist()
    assert unpacked.opinions.tolist() == opinions[:, :kept].tolist()
    assert unpacked[2:] == shortlist[2:]

"""What serving computes without torch is what training computed with it."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from engine.recommender import Engine
from engine.rules import Rules
from engine.shop import Shop
from tests.support.logs import QUICK, START, begin, clustered_rows, everything, ids, snapshot_of


class Served:
    def __init__(self, folder, dated, paths):
        # One user has more items than the models read.
        self.rows = clustered_rows(dated=dated) + [
            ("u0", f"x{n}", "view", dated * (START + n)) for n in range(700)
        ]
        self.snapshot = snapshot_of(self.rows)
        self.build = begin(self.snapshot, folder, replace(QUICK, dbmr=replace(QUICK.dbmr, paths=paths)))
        self.build.fit_encoders(everything(self.snapshot))
        self.build.refresh(everything(self.snapshot))
        self.engine = Engine(self.snapshot.shop(), self.build.bundle())
        self.engine.shop.catalogue.sight(self.build.space.slots)

    def shopper(self, user_id, as_id=None, cleared_at=0):
        rows = [row[1:] for row in self.rows if row[0] == user_id]
        return self.engine.shop.shopper(as_id or user_id, rows, cleared_at)

    def taste(self, shopper):
        return self.engine.trained.taste(shopper, shopper.summary())


@pytest.fixture(scope="module", params=[(True, "counted"), (False, "learned")], ids=["timed", "unordered"])
def served(request, tmp_path_factory):
    return Served(tmp_path_factory.mktemp("online"), *request.param)


def test_the_online_dbmr_vector_equals_the_trained_one(served, tmp_path):
    encoders = served.build.encoders
    trained = encoders.dbmr.export(served.build.data, tmp_path)[2]
    online = [served.taste(served.shopper(user_id)).dbmr for user_id in served.snapshot.user_ids]
    np.testing.assert_allclose(online, trained, atol=1e-4)


def test_served_dnclr_scores_equal_the_torch_models(served):
    trainer, data = served.build.encoders.dnclr, served.build.data
    users = np.arange(20)
    with torch.no_grad():
        context = trainer.sampler.context(users, data.event_starts[users + 1])
        state = trainer.model.user(*trainer.inputs(data.id_rows[users], context))
        expected = trainer.model.score(trainer.item_features(torch.arange(data.items)), *state).numpy()
    for user in users:
        shelf = served.engine.recommend(served.shopper(f"u{user}"), Rules(10, "none"), "dnclr")
        rows = served.build.space.row_of[served.engine.shop.vocabulary.find(ids(shelf))]
        np.testing.assert_allclose([entry["score"] for entry in shelf.items], expected[user, rows], atol=1e-3)


def test_without_times_the_sequence_half_is_off(served):
    states = served.taste(served.shopper("u1")).dnclr.keys.shape[1]
    assert states == (1 + QUICK.dnclr.sequence_length if served.snapshot.timed else 1)


@pytest.mark.parametrize("model", ["dbmr", "dnclr"])
def test_a_user_the_model_never_saw_follows_their_events(served, model):
    shopper = served.engine.shop.shopper("stranger", [("i31", "view", START), ("i32", "view", START + 1)])
    shown = ids(served.engine.recommend(shopper, Rules(5, "seen"), model))
    assert sum(30 <= int(item_id[1:]) < 40 for item_id in shown) >= 3
    before = served.taste(shopper)
    shopper.add([("i75", "cart", START + 2)])
    assert not np.allclose(served.taste(shopper).dbmr, before.dbmr)
    assert not np.allclose(served.taste(shopper).dnclr_query, before.dnclr_query)


def test_a_deleted_users_embedding_is_not_used(served):
    anonymous = served.taste(served.shopper("u1", as_id="someone else"))
    cleared = served.taste(served.shopper("u1", cleared_at=served.snapshot.taken_at + 1))
    np.testing.assert_array_equal(cleared.dbmr, anonymous.dbmr)
    np.testing.assert_array_equal(cleared.dnclr.values, anonymous.dnclr.values)
    assert not np.array_equal(served.taste(served.shopper("u1")).dbmr, anonymous.dbmr)


def test_a_bundle_joins_a_shop_whatever_items_it_met_first(served):
    shop, expected = Shop(served.snapshot.behaviors), served.engine
    shop.slots(["unknown to the model", *served.snapshot.item_ids[::-2]])
    engine = Engine(shop, expected.bundle)
    shop.catalogue.sight(shop.slots(served.snapshot.item_ids))
    shopper = shop.shopper("u1", served.shopper("u1").rows())
    for model in ("auto", "dbmr", "dnclr"):
        assert (
            engine.recommend(shopper, Rules(), model).items
            == expected.recommend(served.shopper("u1"), Rules(), model).items
        )

"""Each equation against a case worked out by hand, or with sets and dense matrices."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from engine.events import Behaviors
from engine.paths import path_weights
from models.dbmr.graph import Graph, behavior_relevance
from models.dbmr.network import Dbmr, DbmrConfig, alignment_loss, ranking_loss
from models.dbmr.trainer import DbmrTrainer
from models.interactions import set_counts
from tests.support.logs import everything, snapshot_of
from training.space import Space

CHAIN = Behaviors(("view", "cart", "buy"))
TOUCHED = {
    "ann": {"a": "view cart buy", "b": "view buy", "c": "buy", "d": "view", "e": "view cart buy"},
    "bob": {"a": "view", "c": "cart", "d": "view cart"},
    "eve": {"b": "cart buy", "e": "view"},
}


@pytest.fixture(scope="module")
def data():
    rows = [
        (user, item, event, 0)
        for user, items in TOUCHED.items()
        for item, events in items.items()
        for event in events.split()
    ]
    snapshot = snapshot_of(rows, behaviors=CHAIN)
    return Space(snapshot, None).interactions(everything(snapshot))


@pytest.fixture(scope="module")
def graph(data):
    return Graph(data, np.arange(data.users), torch.device("cpu"), every_item=True)


def strengths_by_sets(sets):
    """Eq. 6-9 as printed. Node 0 is every item."""
    sets, weights = [set().union(*sets), *sets], np.zeros((len(sets), len(sets)))
    for k in range(1, len(sets)):
        for j in range(k):
            weights[k - 1, j] = len((sets[k] - set().union(*sets[j + 1 : k])) & sets[j])
        weights[k - 1, k - 1] += not sets[k]
    return weights / weights.sum(axis=1, keepdims=True)


def test_transition_strengths_by_hand(graph):
    ann, bob, _ = graph.user_paths.numpy()
    assert ann.tolist() == [[1, 0, 0], [0, 1, 0], [0.25, 0.25, 0.5]]
    assert bob.tolist() == [[1, 0, 0], [0.5, 0.5, 0], [0, 0, 1]]


@given(st.lists(st.sets(st.integers(0, 7)), min_size=1, max_size=5))
def test_transition_strengths_for_any_chain(sets):
    bits = np.array([sum(1 << k for k, items in enumerate(sets) if item in items) for item in range(8)])
    counts = set_counts(np.zeros(8, int), bits, 1, len(sets))
    np.testing.assert_allclose(path_weights(counts)[0], strengths_by_sets(sets), atol=1e-6)


def test_behavior_relevance_by_hand(graph):
    np.testing.assert_allclose(behavior_relevance(graph.user_sets, 0), [3 / math.sqrt(4 * 4), 0, 0])
    np.testing.assert_allclose(behavior_relevance(graph.user_sets, 1), [2 / math.sqrt(2 * 4), 0, 1])


def test_propagation_and_its_gradient_against_dense_matrices(data, graph):
    torch.manual_seed(0)
    model = Dbmr(DbmrConfig(width=4), data.users + 1, data.items, 3, 0)
    rows = torch.arange(1, data.users + 1)
    nodes = [torch.cat((model.user_ids(rows), model.item_ids.weight))]
    adjacencies = []
    for behavior in range(3):
        edges = torch.tensor(data.matrix(data.having(behavior)).toarray())
        adjacencies.append(torch.block_diag(edges, edges.T).roll(data.users, 1))
    weights = [
        strengths_by_sets([set(a[node].nonzero()[:, 0].tolist()) for a in adjacencies]) for node in range(8)
    ]
    weights = torch.tensor(np.array(weights), dtype=torch.float32)
    for k, adjacency in enumerate(adjacencies):
        mean = adjacency / adjacency.sum(1, keepdim=True).clamp(min=1)
        mixed = sum(weights[:, k, j, None] * (mean.matrix_power(k + 1 - j) @ nodes[j]) for j in range(k + 1))
        nodes.append(nodes[-1] + torch.nn.functional.normalize(mixed))

    layers = model(graph, graph.edges, rows)
    final = torch.cat((layers.users[-1], layers.items[-1]))
    torch.testing.assert_close(final, nodes[-1], atol=1e-4, rtol=1e-4)
    probe = torch.randn(final.shape)
    gradients = [
        torch.autograd.grad((side * probe).sum(), model.item_ids.weight)[0] for side in (final, nodes[-1])
    ]
    torch.testing.assert_close(*gradients, atol=1e-2, rtol=1e-3)


def test_with_one_negative_the_loss_is_weighted_bpr():
    users, positives = torch.tensor([[1.0, 0], [0, 2]]), torch.tensor([[[3.0, 0]], [[0, 0.5]]])
    loss = ranking_loss(users, positives, torch.tensor([[1.0, 1]]), torch.tensor([3.0, 1]))
    assert loss.item() == pytest.approx(
        (3 * math.log(1 + math.exp(1 - 3)) + math.log(1 + math.exp(2 - 1))) / 4
    )


def test_alignment_loss_by_hand():
    items, texts = torch.tensor([[2.0, 0], [0, 3]]), torch.tensor([[1.0, 0], [3, 4]])
    first = -math.log(math.exp(2) / (math.exp(2) + math.exp(1.2)))
    second = -math.log(math.exp(1.6) / (math.exp(0) + math.exp(1.6)))
    assert alignment_loss(items, texts, temperature=0.5).item() == pytest.approx((first + second) / 2)


def test_the_objective_is_linear_in_each_of_its_coefficients(data, graph):
    """Eq. 17."""

    def objective(**coefficients):
        torch.manual_seed(0)
        config = DbmrConfig(
            width=4, **{"auxiliary_weight": 0, "alignment_weight": 0, "decay": 0} | coefficients
        )
        return DbmrTrainer(config, data, np.eye(data.items, dtype=np.float32), seed=0).loss(graph, 8).item()

    for name in ("auxiliary_weight", "alignment_weight", "decay"):
        added = objective(**{name: 1}) - objective()
        assert added > 0
        assert objective(**{name: 3}) - objective() == pytest.approx(3 * added, rel=1e-3)

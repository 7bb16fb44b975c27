import math

import numpy as np
import pytest
import torch

from models.dnclr.network import CandidateScore, DnclrConfig, contrast, convolve
from models.dnclr.sampling import Sampler
from models.dnclr.trainer import DnclrTrainer
from tests.support.logs import START, clustered_rows, everything, snapshot_of
from training.space import Space


def interactions(rows):
    snapshot = snapshot_of(rows)
    return Space(snapshot, None).interactions(everything(snapshot))


def test_edge_weights_by_hand():
    head, tails = torch.tensor([[[1.0, 2]]]), torch.tensor([[[[1.0, 0], [0, 1], [9, 9]]]])
    (layer,) = convolve(head, tails, torch.tensor([[[1.0, 1, 0]]]), tails)
    assert layer[0, 0].tolist() == pytest.approx([1 / (1 + math.e), math.e / (1 + math.e)])
    assert not convolve(head, tails, torch.zeros(1, 1, 3), tails)[0].any()


def test_candidate_attention_by_hand():
    keys, biases = torch.tensor([[[1.0, 0], [0, 1]]]), torch.tensor([[[0.0], [1]]])
    values = torch.tensor([[[2.0, 3], [4, 5]]])
    scores = CandidateScore()(torch.eye(2), keys, biases, values)
    assert scores[0].tolist() == pytest.approx([(2 + 4) / 2, (3 + 5 * math.e**2) / (1 + math.e**2)])


def test_contrast_by_hand():
    loss = contrast(torch.tensor([2.0, 0]), torch.tensor([1.0, 50]), torch.tensor([True, False]))
    assert loss.item() == pytest.approx(math.log(1 + math.exp(-1)))


@pytest.mark.parametrize("dated", [True, False])
def test_a_context_never_holds_the_event_to_predict(dated):
    """Every event here has an item of its own, so a leak would show."""
    names = ["view", "cart", "buy"]
    data = interactions([(f"u{n % 9}", f"i{n}", names[n % 7 % 3], dated * (START + n)) for n in range(300)])
    sampler = Sampler(data, 8, 15 * dated, np.random.default_rng(0))
    targets, cuts = sampler.targets(500, fold=0)
    context = sampler.context(data.event_users[targets], cuts, targets)
    event_of = np.append(np.argsort(data.event_items), -1)
    held = event_of[np.hstack((context.neighbours.reshape(500, -1), context.sequence))]
    assert (held >= 0).any(axis=1).mean() > 0.8
    assert ((data.event_users[held] == data.event_users[targets, None]) | (held < 0)).all()
    assert (held < targets[:, None]).all() if dated else (held != targets[:, None]).all()


def test_contrasted_pairs_are_what_the_paper_describes():
    data = interactions(clustered_rows(users=60, clusters=4))
    sampler, users = Sampler(data, 8, 5, np.random.default_rng(0)), np.arange(60)
    bits = [
        dict(
            zip(
                data.pair_items[data.pair_users == user], data.pair_bits[data.pair_users == user], strict=True
            )
        )
        for user in users
    ]
    similar, disjoint, usable = sampler.peers(users)
    assert usable.sum() > 30
    for user in users[usable]:
        assert similar[user] != user
        assert bits[user].keys() & bits[similar[user]].keys()
        assert not bits[user].keys() & bits[disjoint[user]].keys()
    stronger, weaker, usable = sampler.by_priority(users)
    assert usable.sum() > 30
    for user in users[usable]:
        assert int(bits[user][stronger[user]]).bit_length() > int(bits[user][weaker[user]]).bit_length()
    recent, older, usable = sampler.by_recency(users)
    assert usable.all()
    for user in users:
        sequence = data.event_items[data.event_users == user]
        assert recent[user] in sequence[-5:]
        assert older[user] in sequence[:-5]


def test_each_contrastive_loss_has_a_gradient():
    data = interactions(clustered_rows(users=60))
    trainer = DnclrTrainer(DnclrConfig(width=8, sequence_length=5), data, 0)
    trainer.use(data)
    for loss in trainer.contrastive_losses():
        (gradient,) = torch.autograd.grad(loss, trainer.model.item_ids.weight, retain_graph=True)
        assert gradient.to_dense().any()

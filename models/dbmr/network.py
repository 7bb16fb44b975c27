"""DBMR's embeddings and how they flow along the behavior chain."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, softplus

from models.dbmr.graph import Edges, Graph


@dataclass(frozen=True)
class DbmrConfig:
    """`paths`: as counted (Eq. 6-9), with a learned correction that all nodes share, or all equal."""

    width: int = 192
    paths: Literal["counted", "learned", "equal"] = "counted"
    relevance: bool = True
    auxiliary_weight: float = 0.8
    alignment_weight: float = 0.3
    decay: float = 1e-3
    id_dropout: float = 0.3
    withheld_share: float = 0.3
    learning_rate: float = 0.003
    steps: int = 200


class Layers(NamedTuple):
    """The id embedding, then one for each behavior. `messages` holds path j -> k at k(k+1)/2 + j."""

    users: list[Tensor]
    items: list[Tensor]
    messages: list[Tensor]


def unit(rows: Tensor) -> Tensor:
    """Rows scaled to length 1. A row of zeros stays as it is."""
    return rows * torch.rsqrt((rows * rows).sum(-1, keepdim=True) + 1e-12)


class PathWeights(nn.Module):
    """The weights that path aggregation uses, given the counted ones: [nodes, K, K]."""

    def __init__(self, behaviors: int, kind: str) -> None:
        super().__init__()
        self.kind = kind
        self.correction = nn.Parameter(torch.zeros(behaviors, behaviors), requires_grad=kind == "learned")

    def forward(self, counted: Tensor) -> Tensor:
        if self.kind == "equal":
            return torch.ones_like(counted).tril()
        return counted * self.correction.exp() if self.kind == "learned" else counted


class OnlineUser(nn.Module):
    """One user's final embedding, from the mean message of their items on each path."""

    def __init__(self, paths: PathWeights) -> None:
        super().__init__()
        self.paths = paths

    def forward(self, own: Tensor, means: Tensor, weights: Tensor) -> Tensor:
        """own [1, d], means [1, K, K, d], weights [1, K, K]."""
        mixed = self.paths(weights)[0, :, None] @ means[0]
        return own + unit(mixed).sum(0)


class Dbmr(nn.Module):
    """e_k = e_(k-1) + unit(sum over j of w(j -> k) A_k^(k-j) e_j), for users and items alike."""

    def __init__(self, config: DbmrConfig, id_rows: int, items: int, behaviors: int, text_width: int) -> None:
        super().__init__()
        self.config = config
        # Eq. 1
        self.user_ids = nn.Embedding(id_rows, config.width, padding_idx=0)
        self.item_ids = nn.Embedding(items, config.width)
        nn.init.normal_(self.user_ids.weight[1:], std=0.01)
        nn.init.normal_(self.item_ids.weight, std=0.01)
        self.user_paths = PathWeights(behaviors, config.paths)
        self.item_paths = PathWeights(behaviors, config.paths)
        self.from_text = nn.Linear(max(text_width, 1), config.width, bias=False)

    def forward(self, graph: Graph, edges: list[Edges], id_rows: Tensor) -> Layers:
        """Eq. 2-5 and 10-11."""
        layers = Layers([self.user_ids(id_rows)], [self.item_ids(graph.item_rows)], [])
        user_paths, item_paths = self.user_paths(graph.user_paths), self.item_paths(graph.item_paths)
        for behavior, behavior_edges in enumerate(edges):
            to_users = to_items = layers.users[0].new_zeros(())
            for source in range(behavior + 1):
                users, items = layers.users[source], layers.items[source]
                for _ in range(behavior + 1 - source):
                    message = items
                    users, items = behavior_edges.to_users(items), behavior_edges.to_items(users)
                layers.messages.append(message)
                to_users = to_users.addcmul(user_paths[:, behavior, source, None], users)
                to_items = to_items.addcmul(item_paths[:, behavior, source, None], items)
            layers.users.append(layers.users[-1] + unit(to_users))
            layers.items.append(layers.items[-1] + unit(to_items))
        return layers


def ranking_loss(users: Tensor, positives: Tensor, negatives: Tensor, weights: Tensor) -> Tensor:
    """Eq. 12 and 14. With one negative this is BPR; with many, its softmax form.

    users [n, d], positives [n, p, d], negatives [m, d] shared by all, weights [n].
    """
    rivals = (users @ negatives.T).logsumexp(1, keepdim=True)
    margins = (users[:, None] * positives).sum(2) - rivals
    return (weights * softplus(-margins).mean(1)).sum() / weights.sum()


def alignment_loss(items: Tensor, texts: Tensor, temperature: float = 0.2) -> Tensor:
    """Eq. 16: each item's embedding should be nearer its own text than the batch's other texts."""
    similarities = normalize(items) @ normalize(texts).T
    return cross_entropy(similarities / temperature, torch.arange(len(items), device=items.device))

"""DNCLR's layers. Shapes: B users or C items, K behaviors, S neighbours, T events, d wide."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, normalize, softplus

ABSENT = 1e4
# A user's own rows move this much slower than items' do.
OWN_SCALE = 0.1
# v_feature's first coordinate is not learned: it is the item's log popularity over this,
# and every user's is this. Unit vectors learn popularity badly, and so FAISS searches it too.
POPULARITY_SCALE = 10.0


@dataclass(frozen=True)
class DnclrConfig:
    width: int = 96
    neighbours: int = 8
    sequence_length: int = 15
    graph: bool = True
    contrast_weight: float = 0.02
    id_dropout: float = 0.7
    dropout: float = 0.2
    learning_rate: float = 0.003
    embedding_rate: float = 0.002
    steps: int = 750


def gather(table: Tensor, rows: Tensor, columns: Tensor | int) -> Tensor:
    """table[rows, columns], several times faster."""
    return embedding(rows * table.shape[1] + columns, table.flatten(0, 1))


def convolve(head: Tensor, tails: Tensor, present: Tensor, *layers: Tensor) -> list[Tensor]:
    """Section 2.1.1: an edge's weight is the softmax over neighbours of sum(u * b_uk * v).

    head [B, K, d] and tails [B, K, S, d] hold the three factors between them. Each of `layers`
    [B, K, S, d] is averaged under those weights. Where no neighbour is `present` [B, K, S], it gives 0.
    """
    logits = (head.unsqueeze(-2) @ tails.transpose(-1, -2)).squeeze(-2) + (present - 1) * ABSENT
    weights = (logits.softmax(-1) * present).unsqueeze(-2)
    return [(weights @ layer).squeeze(-2) for layer in layers]


class BehaviorFusion(nn.Module):
    """Self-attention across behaviors, then a feed-forward network: [B, K, d] to [B, d]."""

    def __init__(self, behaviors: int, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width, bias=False)
        self.hidden = nn.Linear(behaviors * width, width)
        self.output = nn.Linear(width, width)
        # The graph starts out silent, and earns its say.
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, by_behavior: Tensor) -> Tensor:
        attention = (self.query(by_behavior) @ by_behavior.transpose(1, 2)).softmax(-1)
        mixed = by_behavior + attention @ self.value(by_behavior)
        fused: Tensor = self.output(self.hidden(mixed.flatten(1)).relu())
        return fused


class UserEncoder(nn.Module):
    """From the gathered rows of a user's items to what a candidate attends to. Served as it is."""

    def __init__(self, config: DnclrConfig, behaviors: int) -> None:
        super().__init__()
        width, self.config, self.behaviors = config.width, config, behaviors
        # Row 0 is u and the rest are b_uk. A user's own rows are added to these.
        self.shared = nn.Parameter(torch.cat((torch.zeros(1, width), torch.ones(behaviors, width))))
        self.fusion = BehaviorFusion(behaviors, width)
        self.behavior_shares = nn.Parameter(torch.full((1, 1, behaviors), 0.3 / behaviors))
        self.step_vectors = nn.Embedding(behaviors + 1, width)
        nn.init.normal_(self.step_vectors.weight, std=0.05)
        self.gru = nn.GRU(width, width, batch_first=True)
        self.gru_output = nn.Linear(width, width)
        nn.init.normal_(self.gru_output.weight, std=0.02)
        nn.init.zeros_(self.gru_output.bias)
        self.start = nn.Parameter(torch.zeros(1, 1, width))
        self.position_biases = nn.Parameter(torch.linspace(-2, 0, config.sequence_length))
        self.behavior_biases = nn.Embedding(behaviors + 1, 1)
        nn.init.zeros_(self.behavior_biases.weight)
        self.recency_gains = nn.Parameter(torch.linspace(0.7, 1, config.sequence_length)[:, None])
        self.sharpness = nn.Parameter(torch.tensor([1.5, 2.2]))
        self.learned = nn.Buffer((torch.arange(width) > 0).float())
        self.dropout = nn.Dropout(config.dropout)

    def first_layer(self, own: Tensor, neighbours: Tensor, present: Tensor, *deeper: Tensor) -> list[Tensor]:
        vectors = own + self.shared
        return convolve(vectors[:, :1] * vectors[:, 1:], neighbours, present, neighbours, *deeper)

    def feature(self, own: Tensor, neighbours: Tensor, neighbour_layers: Tensor, present: Tensor) -> Tensor:
        """u_feature: layers 0 to 2 of each behavior, fused. `neighbour_layers` are the items' layer 1."""
        first, second = self.first_layer(own, neighbours, present, neighbour_layers)
        identity = own[:, :1] + self.shared[:1]
        direct = (identity + self.behavior_shares @ first).squeeze(1)
        feature: Tensor = direct + self.fusion(self.dropout(identity + first + second))
        return feature

    def states(self, sequence: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
        """Section 2.2.1: the GRU's states [B, 1 + T, d], the first for no event, and their biases."""
        start = self.start.expand(sequence.shape[0], 1, -1)
        if not self.config.sequence_length:
            return start, start[:, :, :1] * 0
        hidden = self.gru(4 * sequence + self.step_vectors(steps))[0]
        # Adding the item itself lets a candidate find its own earlier events.
        states = self.gru_output(self.dropout(hidden)) + sequence * self.recency_gains
        padding = (steps == self.behaviors).unsqueeze(-1) * ABSENT
        biases = self.position_biases[:, None] + self.behavior_biases(steps) - padding
        return torch.cat((start, states), 1), nn.functional.pad(biases, (0, 0, 1, 0), value=-2.0)

    def forward(
        self,
        own: Tensor,
        neighbours: Tensor,
        neighbour_layers: Tensor,
        present: Tensor,
        sequence: Tensor,
        steps: Tensor,
        behavior: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Keys, biases and values for `attend`, to predict each user's `behavior` (default: the target).

        Attention weights sum to 1, so u_feature and b_uk are folded into the values here, once.
        """
        states, biases = self.states(sequence, steps)
        feature = (
            self.feature(own, neighbours, neighbour_layers, present)[:, None] if self.config.graph else 0
        )
        vectors = own + self.shared
        b_uk = vectors[:, -1] if behavior is None else vectors[torch.arange(len(own)), 1 + behavior]
        sharpness = self.sharpness.exp()
        values = (feature + states) * (b_uk[:, None] * (sharpness[1] * self.learned))
        return states * (sharpness[0] * self.learned), biases, values + POPULARITY_SCALE * (1 - self.learned)


class CandidateScore(nn.Module):
    """Section 2.3: sum((u_feature + u_timing) * b_uk * v_feature), with the candidate as u_timing's query."""

    def forward(self, items: Tensor, keys: Tensor, biases: Tensor, values: Tensor) -> Tensor:
        """items [C, d], and a UserEncoder's outputs. Returns [B, C]."""
        attention = (keys @ items.T + biases).softmax(1)
        return (attention * (values @ items.T)).sum(1)


class Dnclr(nn.Module):
    """Neighbours' first layers come from tables that are refreshed now and then, as in serving."""

    def __init__(self, config: DnclrConfig, id_rows: int, items: int, behaviors: int) -> None:
        super().__init__()
        self.config, self.behaviors = config, behaviors
        self.item_ids = nn.Embedding(items, config.width, sparse=True)
        nn.init.normal_(self.item_ids.weight, std=0.05)
        self.user_ids = nn.Embedding(id_rows, (behaviors + 1) * config.width, sparse=True)
        nn.init.zeros_(self.user_ids.weight)
        self.user = UserEncoder(config, behaviors)
        self.item_fusion = BehaviorFusion(behaviors, config.width)
        self.score = CandidateScore()

    def items(self, rows: Tensor, anchors: Tensor) -> Tensor:
        """An item's embedding is a learned offset from its place in the graph's spectrum."""
        return normalize(self.item_ids(rows) + embedding(rows, anchors), dim=-1)

    def own(self, id_rows: Tensor) -> Tensor:
        """[..., 1 + K, d]: what each user adds to the shared u and b_uk. Row 0 adds nothing."""
        vectors: Tensor = self.user_ids(id_rows) * ((id_rows > 0) * OWN_SCALE).unsqueeze(-1)
        return vectors.view(*id_rows.shape, self.behaviors + 1, -1)

    def item_layers(self, items: Tensor, id_rows: Tensor, user_layers: Tensor) -> list[Tensor]:
        """Layers 1 and 2 of items [C, d], whose neighbours are `id_rows` [C, K, S], 0 for none."""
        behavior = torch.arange(self.behaviors, device=items.device)[:, None]
        with torch.no_grad():
            table = self.user_ids.weight.view(-1, self.behaviors + 1, self.config.width)
            users = self.user.shared[0].add(gather(table, id_rows, 0), alpha=OWN_SCALE)
            b_uk = self.user.shared[1 + behavior].add(gather(table, id_rows, 1 + behavior), alpha=OWN_SCALE)
        head = items[:, None].expand(-1, self.behaviors, -1)
        return convolve(
            head, users * b_uk, (id_rows > 0).float(), users, gather(user_layers, id_rows, behavior)
        )

    def item_features(
        self, items: Tensor, id_rows: Tensor, user_layers: Tensor, popularity: Tensor
    ) -> Tensor:
        """v_feature: the popularity, then a unit vector."""
        if self.config.graph:
            first, second = self.item_layers(items, id_rows, user_layers)
            items = items + self.item_fusion(items[:, None] + first + second)
        return torch.cat((popularity[:, None] / POPULARITY_SCALE, normalize(items[:, 1:])), 1)


def contrast(near: Tensor, far: Tensor, usable: Tensor) -> Tensor:
    """The form of all three contrastive losses: -log sigmoid(near - far), over the usable pairs."""
    return (softplus(far - near) * usable).sum() / usable.sum().clamp(min=1)

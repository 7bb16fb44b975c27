"""Fits DBMR, and turns it into a bundle's arrays and graph."""

from pathlib import Path

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from engine.arrays import Array, Floats
from models.dbmr.graph import Graph, behavior_relevance
from models.dbmr.network import Dbmr, DbmrConfig, OnlineUser, alignment_loss, ranking_loss, unit
from models.export import export
from models.fitting import Fitted, Schedule, Watcher, device, fit, rank_score, ranks
from models.interactions import HeldOut, Interactions
from models.spectral import cold_spectrum, directions

# A larger graph is cut into blocks of users, and each step propagates over one block.
BLOCK_USERS = 30_000
BLOCK_PAIRS = 1_200_000
STEP_USERS = 8192
# Few rounds leave enough of the random start to tell similar items apart.
SPECTRAL_ROUNDS = 3
POSITIVES = 2
NEGATIVES = 512
ALIGNED_ITEMS = 512
# Eq. 13 is 0 for everyone who has not bought, and they would teach the model nothing.
RELEVANCE_PRIOR = 0.25
COLD_ITEM_LENGTH = 0.5


class DbmrTrainer:
    """Keeps its weights from one `fit` to the next, so later ones start warm."""

    def __init__(self, config: DbmrConfig, data: Interactions, texts: Floats | None, seed: int) -> None:
        self.config, self._device = config, device()
        self._random = np.random.default_rng([seed, ranks()[0]])
        self._seed = seed
        self._texts = None if texts is None else torch.from_numpy(texts).to(self._device)
        text_width = 0 if texts is None else texts.shape[1]
        id_rows = int(data.id_rows.max()) + 1
        self.model = Dbmr(config, id_rows, data.items, data.behaviors, text_width)
        with torch.no_grad():
            self.model.item_ids.weight += torch.from_numpy(
                directions(cold_spectrum(data.matrix(), config.width, seed, SPECTRAL_ROUNDS))
            )
        self.model.to(self._device)

    def fit(self, data: Interactions, held_out: HeldOut | None, steps: int, watcher: Watcher) -> Fitted:
        count = max(-(-data.users // BLOCK_USERS), -(-len(data.pair_users) // BLOCK_PAIRS))
        shuffled = np.random.default_rng(self._seed).permutation(data.users)
        blocks = [Graph(data, np.sort(shuffled[start::count]), self._device) for start in range(count)]
        rank, world = ranks()
        judged = None
        if held_out:
            judged = Graph(data, np.union1d(blocks[0].users, held_out.users), self._device, every_item=True)
        return fit(
            "DBMR",
            self.model,
            [torch.optim.Adam(self.model.parameters(), self.config.learning_rate, fused=True)],
            lambda step: self.loss(
                blocks[(step * world + rank) % count], STEP_USERS // min(world, count + 1)
            ),
            (lambda: self._judge(judged, held_out)) if judged and held_out else None,
            Schedule(steps, every=20, patience=3),
            watcher,
        )

    @torch.no_grad()
    def export(self, data: Interactions, folder: Path) -> tuple[dict[str, Floats], Floats, Floats]:
        """Write the user's network. Returns the item tables, the id embeddings and every user's final one."""
        graph = Graph(data, np.arange(data.users), self._device, every_item=True)
        layers = self.model(graph, graph.edges, graph.id_rows)
        items, messages = layers.items[-1], torch.stack(layers.messages, 1)
        cold = torch.from_numpy(data.item_degrees == 0).to(self._device)
        items[cold], messages[cold] = 0, 0
        if self._texts is not None and self.config.alignment_weight:
            items[cold] = COLD_ITEM_LENGTH * unit(self.model.from_text(self._texts[cold]))
        width, behaviors = self.config.width, data.behaviors
        examples = {
            "own": torch.zeros(1, width),
            "means": torch.zeros(1, behaviors, behaviors, width),
            "weights": torch.zeros(1, behaviors, behaviors),
        }
        export(OnlineUser(self.model.user_paths), examples, folder / "dbmr_user.onnx")
        tables = {"dbmr_items": items.cpu().numpy(), "dbmr_messages": messages.cpu().numpy()}
        return tables, self.model.user_ids.weight.detach().cpu().numpy(), layers.users[-1].cpu().numpy()

    def loss(self, graph: Graph, users: int) -> Tensor:
        """Eq. 17."""
        config, edges = self.config, list(graph.edges)
        positives = [behavior_edges.matrix for behavior_edges in edges]
        if config.withheld_share:
            # A purchase that is already an edge is easy to predict, and the next one never is an edge.
            edges[-1], positives[-1] = graph.withhold_purchases(config.withheld_share, self._random)
        known = self._tensor(self._random.random(len(graph.users)) >= config.id_dropout)
        layers = self.model(graph, edges, graph.id_rows * known)
        loss: Tensor = config.decay * (
            layers.users[0].square().sum(1).mean() + layers.items[0].square().sum(1).mean()
        )
        for behavior, matrix in enumerate(positives):
            sampled, items = self._sample(matrix, users)
            if not len(sampled):
                continue
            is_target, weights = behavior == len(positives) - 1, np.ones(len(sampled), np.float32)
            if config.relevance and not is_target:
                weights[:] = behavior_relevance(graph.user_sets[sampled], behavior) + RELEVANCE_PRIOR
            negatives = self._random.integers(len(graph.items), size=NEGATIVES)
            rows = layers.items[behavior + 1].index_select(0, self._tensor(np.append(negatives, items)))
            loss = loss + (1 if is_target else config.auxiliary_weight) * ranking_loss(
                layers.users[behavior + 1].index_select(0, self._tensor(sampled)),
                rows[NEGATIVES:].view(len(sampled), POSITIVES, -1),
                rows[:NEGATIVES],
                self._tensor(weights),
            )
        if self._texts is not None and config.alignment_weight:
            batch = self._tensor(self._random.permutation(len(graph.items))[:ALIGNED_ITEMS])
            batch = batch[self._texts[graph.item_rows[batch]].any(1)]
            if len(batch):
                texts = self.model.from_text(self._texts[graph.item_rows[batch]])
                loss = loss + config.alignment_weight * alignment_loss(layers.items[-1][batch], texts)
        return loss

    def _sample(self, matrix: scipy.sparse.csr_array, count: int) -> tuple[Array, Array]:
        """Users who have edges, and POSITIVES items of each: no user counts for more than another."""
        degrees = np.diff(matrix.indptr)
        users = self._random.permutation(np.flatnonzero(degrees))[:count]
        offsets = self._random.integers(degrees[users, None], size=(len(users), POSITIVES))
        return users, matrix.indices[matrix.indptr[users, None] + offsets]

    def _judge(self, graph: Graph, held_out: HeldOut) -> float:
        layers = self.model(graph, graph.edges, graph.id_rows)
        users, places = np.searchsorted(graph.users, held_out.users), []
        for part in np.array_split(np.arange(len(users)), 1 + len(users) * len(graph.items) // 20_000_000):
            scores = layers.users[-1][self._tensor(users[part])] @ layers.items[-1].T
            answers = self._tensor(held_out.items[part]).long()
            bought = graph.edges[-1].matrix[users[part]].tocoo()
            earlier = bought.col != held_out.items[part][bought.row]
            scores[self._tensor(bought.row[earlier]), self._tensor(bought.col[earlier])] = -torch.inf
            places.append((scores >= scores.gather(1, answers[:, None])).sum(1).clamp(min=1))
        return rank_score(torch.cat(places))

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self._device)

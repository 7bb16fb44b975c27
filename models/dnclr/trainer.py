"""Fits DNCLR, and turns it into a bundle's arrays and graphs."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, embedding, normalize

from engine.arrays import Array, Floats
from engine.trained import SPARE_ROWS, search_query
from models.dnclr.network import Dnclr, DnclrConfig, contrast, gather
from models.dnclr.sampling import Context, Sampler
from models.dnclr.views import View, views
from models.export import export
from models.fitting import Fitted, Schedule, Watcher, device, fit, rank_score, ranks
from models.interactions import HeldOut, Interactions
from models.spectral import WARM_ROUNDS, cold_spectrum, spectrum

SPECTRAL_ROUNDS = 10
BATCH = 256
RANDOM_NEGATIVES = 128
CONTRASTED_USERS = 48
CONTRAST_EVERY = 4
JUDGED_RIVALS = 2000
REFRESH_EVERY = 100
CHUNK = 4096
INPUTS = ("own", "neighbours", "neighbour_layers", "present", "sequence", "steps")


class DnclrTrainer:
    """Keeps its weights from one `fit` to the next, so later ones start warm."""

    def __init__(self, config: DnclrConfig, data: Interactions, seed: int) -> None:
        self.config, self._device, self._seed = config, device(), seed
        self._random = np.random.default_rng([seed, ranks()[0]])
        id_rows = int(data.id_rows.max()) + 1
        self.model = Dnclr(config, id_rows, data.items + SPARE_ROWS, data.behaviors)
        self.model.to(self._device)
        self._basis = cold_spectrum(data.matrix(), config.width, seed, SPECTRAL_ROUNDS)

    def fit(self, data: Interactions, held_out: HeldOut | None, steps: int, watcher: Watcher) -> Fitted:
        self.use(data)
        tables = [self.model.item_ids.weight, self.model.user_ids.weight]
        rest = [*self.model.user.parameters(), *self.model.item_fusion.parameters()]
        optimizers: list[torch.optim.Optimizer] = [
            torch.optim.SparseAdam(tables, self.config.embedding_rate),
            torch.optim.Adam(rest, self.config.learning_rate, fused=True),
        ]
        every = int(np.clip(len(data.event_users) // BATCH // 4, 20, 150))
        judge = (lambda: self._judge(held_out)) if held_out else None
        return fit("DNCLR", self.model, optimizers, self._loss, judge, Schedule(steps, every, 3), watcher)

    @torch.no_grad()
    def export(self, folder: Path) -> tuple[dict[str, Floats], Floats, Floats]:
        """Write both networks. Returns the item tables, the id embeddings and some users' FAISS queries."""
        self._refresh()
        data = self._data
        users = self.sampler.users(400)
        inputs = self.inputs(data.id_rows[users], self.sampler.context(users, data.event_starts[users + 1]))
        keys, biases, values = self.model.user(*inputs)
        rows = torch.arange(data.items + SPARE_ROWS, device=self._device)
        features = torch.cat([self.item_features(part) for part in torch.split(rows, CHUNK)])
        examples = {name: tensor[:1] for name, tensor in zip(INPUTS, inputs, strict=True)}
        export(self.model.user, examples, folder / "dnclr_user.onnx")
        examples = {"items": features[:3], "keys": keys[:1], "biases": biases[:1], "values": values[:1]}
        export(self.model.score, examples, folder / "dnclr_score.onnx", varying="items")
        layers = torch.cat((self.model.items(rows, self._whole.anchors)[:, None], self._item_layers), 1)
        own = self.model.own(torch.arange(len(self._user_layers), device=self._device))
        tables = {"dnclr_items": features.cpu().numpy(), "dnclr_layers": layers.cpu().numpy()}
        return (
            tables,
            own.cpu().numpy(),
            np.array(list(map(search_query, biases.cpu().numpy(), values.cpu().numpy()))),
        )

    def inputs(self, id_rows: Array, context: Context, view: View | None = None) -> tuple[Tensor, ...]:
        """A UserEncoder's arguments."""
        neighbours, sequence, steps = map(self._tensor, context)
        rows = torch.cat((neighbours.flatten(1), sequence), 1)
        # Each item is looked up once, which keeps the sparse gradient small.
        distinct, places = torch.unique(rows, return_inverse=True)
        vectors = embedding(
            places,
            self.model.items(distinct.clamp(min=0), (view or self._whole).anchors) * (distinct >= 0)[:, None],
        )
        present, split = neighbours >= 0, neighbours[0].numel()
        behavior = torch.arange(self._data.behaviors, device=self._device)[:, None]
        return (
            self.model.own(self._tensor(id_rows)),
            vectors[:, :split].reshape(*neighbours.shape, -1),
            gather(self._item_layers, neighbours.clamp(min=0), behavior),
            present.float(),
            vectors[:, split:],
            steps.long(),
        )

    def item_features(self, rows: Tensor, view: View | None = None) -> Tensor:
        """v_feature."""
        anchors, neighbours, popularity = view or self._whole
        items = self.model.items(rows, anchors)
        return self.model.item_features(items, neighbours[rows], self._user_layers, popularity[rows])

    def use(self, data: Interactions) -> None:
        """Take a graph, which may have grown since the last."""
        config, self._data = self.config, data
        self.sampler = Sampler(data, config.neighbours, config.sequence_length, self._random)
        self._basis = spectrum(data.matrix(), self._basis, WARM_ROUNDS)
        self._whole, self._folds = views(data, self.sampler, self._basis, self._device)
        self._item_layers, self._user_layers = (
            torch.zeros(table.num_embeddings, data.behaviors, config.width, device=self._device)
            for table in (self.model.item_ids, self.model.user_ids)
        )
        self._refresh()

    @torch.no_grad()
    def _refresh(self) -> None:
        """Recompute every node's first layer."""
        data, model = self._data, self.model
        if not self.config.graph:
            return
        known = np.flatnonzero(data.id_rows)
        for users in np.array_split(known, range(CHUNK, len(known), CHUNK)) if len(known) else ():
            context = self.sampler.context(users, data.event_starts[users + 1])
            own, neighbours, _, present, _, _ = self.inputs(data.id_rows[users], context)
            self._user_layers[self._tensor(data.id_rows[users])] = model.user.first_layer(
                own, neighbours, present
            )[0]
        for rows in torch.split(torch.arange(data.items, device=self._device), CHUNK):
            layers = model.item_layers(
                model.items(rows, self._whole.anchors), self._whole.neighbours[rows], self._user_layers
            )
            self._item_layers[rows] = layers[0]

    def _loss(self, step: int) -> Tensor:
        data, count = self._data, BATCH // ranks()[1]
        if (step + 1) % max(REFRESH_EVERY, data.items // 100) == 0:
            self._refresh()
        fold = list(self._folds)[step % len(self._folds)]
        view, (targets, cuts) = self._folds[fold], self.sampler.targets(count, fold)
        users = data.event_users[targets]
        id_rows = data.id_rows[users] * (self._random.random(count) >= self.config.id_dropout)
        inputs = self.inputs(id_rows, self.sampler.context(users, cuts, targets), view)
        drawn = np.append(data.event_items[targets], self._random.integers(data.items, size=RANDOM_NEGATIVES))
        rows, places = np.unique(drawn, return_inverse=True)
        scores = self.model.score(
            self.item_features(self._tensor(rows), view),
            *self.model.user(*inputs, self._tensor(data.event_behaviors[targets]).long()),
        )
        # Popular items are drawn as negatives more often, and would be punished for it.
        chances = self.sampler.item_chances[fold]
        expected = count * chances[rows] / chances.sum() + RANDOM_NEGATIVES / data.items
        correction = self._tensor(np.log(-np.expm1(-expected)).astype(np.float32))
        loss = cross_entropy(scores - correction, self._tensor(places[:count]))
        if self.config.contrast_weight and step % CONTRAST_EVERY == 0:
            loss = loss + CONTRAST_EVERY * self.config.contrast_weight * sum(self.contrastive_losses())
        return loss

    def contrastive_losses(self) -> tuple[Tensor, Tensor, Tensor]:
        """Sections 2.1.2 and 2.2.2: by similar users, by behavior priority, and by recency."""
        data, sampler, model, count = self._data, self.sampler, self.model, CONTRASTED_USERS
        users = sampler.users(count)
        similar, disjoint, has_peers = sampler.peers(users)
        stronger, weaker, has_levels = sampler.by_priority(users)
        recent, older, has_past = sampler.by_recency(users)
        everyone = np.concatenate((users, similar, disjoint))
        inputs = self.inputs(
            data.id_rows[everyone], sampler.context(everyone, data.event_starts[everyone + 1])
        )
        user, peer, stranger = normalize(model.user.feature(*inputs[:4])).chunk(3)
        rows = self._tensor(np.concatenate((stronger, weaker, recent, older)))
        high, low, new, old = self.item_features(rows).chunk(4)
        states, biases = model.user.states(inputs[4][:count], inputs[5][:count])
        timing = [model.score(items, states, biases, states).diagonal() for items in (new, old)]
        return (
            contrast(5 * (user * peer).sum(1), 5 * (user * stranger).sum(1), self._tensor(has_peers)),
            contrast(5 * (user * high).sum(1), 5 * (user * low).sum(1), self._tensor(has_levels)),
            contrast(5 * timing[0], 5 * timing[1], self._tensor(has_past)),
        )

    def _judge(self, held_out: HeldOut) -> float:
        """Ranks each answer in a fixed sample of the catalogue: attention over all of it is dear."""
        sample = np.random.default_rng(self._seed).permutation(self._data.items)[:JUDGED_RIVALS]
        rivals, answers = (self.item_features(self._tensor(rows)) for rows in (sample, held_out.items))
        context = self.sampler.context(held_out.users, held_out.cuts)
        state = self.model.user(*self.inputs(self._data.id_rows[held_out.users], context))
        beaten = [
            (self.model.score(rivals, *users) >= self.model.score(own, *users).diagonal()[:, None]).sum(1)
            for own, *users in zip(*(part.split(32) for part in (answers, *state)), strict=True)
        ]
        return rank_score(1 + torch.cat(beaten) * self._data.items / len(sample))

    def _tensor(self, array: Array) -> Tensor:
        tensor = torch.from_numpy(array).to(self._device)
        return tensor.long() if tensor.dtype == torch.int32 else tensor

"""The ranker: a small network that learns how to depart from the plain rule."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from engine.arrays import Array, Mask
from engine.features import TOUCHED
from models.export import export
from models.fitting import Fitted, Schedule, Watcher, device, fit

BATCH_LISTS = 64
UNSEEN_WEIGHT = 0.5
MASKED = -1e4


@dataclass(frozen=True)
class RankerConfig:
    hidden: tuple[int, int] = (32, 16)
    epochs: int = 12
    learning_rate: float = 0.002
    weight_decay: float = 0.02
    averaging: float = 0.995
    # Features to hide from it, to measure what they are worth.
    without: tuple[int, ...] = ()


class Lists(NamedTuple):
    """Candidate lists end to end: `Described.logs` in half precision, plain scores, and what was bought."""

    features: Array
    plain: Array
    bought: Mask
    starts: Array


class Ranker(nn.Module):
    """What to add to the plain rule's score. It starts at nothing."""

    mean: Tensor
    scale: Tensor
    ceiling: Tensor

    def __init__(self, config: RankerConfig, sample: Tensor) -> None:
        super().__init__()
        spread = sample.std(0)
        scale = torch.where(spread > 1e-3, 1 / spread.clamp(min=0.1), 0)
        scale[list(config.without)] = 0
        self.register_buffer("mean", sample.mean(0))
        self.register_buffer("scale", scale)
        # An old log served today has ages that training never saw. They count as the oldest it did see.
        self.register_buffer("ceiling", sample.amax(0))
        first, second = config.hidden
        self.first = nn.Linear(sample.shape[1], first)
        self.second = nn.Linear(first, second)
        self.output = nn.Linear(second, 1, bias=False)
        nn.init.zeros_(self.output.weight)

    def forward(self, logs: Tensor) -> Tensor:
        """[candidates, features] to [candidates, 1]."""
        return self.departures(torch.minimum(logs, self.ceiling))

    def departures(self, capped: Tensor) -> Tensor:
        # Standardising through the weights, not the inputs, costs nothing once exported.
        weights = self.first.weight * self.scale
        biases = self.first.bias - (weights * self.mean).sum(1)
        hidden = nn.functional.linear(capped, weights, biases)
        departures: Tensor = self.output(self.second(hidden.relu()).relu())
        return departures


class Committee(nn.Module):
    """The mean of several rankers. On few examples each is partly luck, and their luck differs."""

    def __init__(self, members: list[Ranker]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.ceiling = nn.Buffer(torch.stack([member.ceiling for member in members]).amin(0))

    def forward(self, logs: Tensor) -> Tensor:
        capped = torch.minimum(logs, self.ceiling)
        first, *others = (member.departures(capped) for member in cast(list[Ranker], self.members))
        return sum(others, first) / len(self.members)

    def export(self, file: Path) -> None:
        export(self, {"logs": torch.zeros(3, len(self.ceiling))}, file, varying="logs")


def listwise_loss(scores: Tensor, bought: Tensor, allowed: Tensor) -> Tensor:
    """Each list's softmax loss over its allowed candidates; 0 where none of them was bought."""
    wanted = bought & allowed
    log_chances = scores.masked_fill(~allowed, MASKED).log_softmax(1)
    return -(log_chances * wanted).sum(1) / wanted.sum(1).clamp(min=1)


class RankerTrainer:
    """Each list is learned whole, and again without the items already seen: that serves each `exclude`."""

    def __init__(self, config: RankerConfig, lists: Lists, seed: int) -> None:
        self._config, self._lists, self._device = config, lists, device()
        self._random = np.random.default_rng(seed)
        sample = lists.features[:: 1 + len(lists.features) // 400_000]
        self.model = Ranker(config, torch.from_numpy(sample).float()).to(self._device)

    def fit(self, learned: Array, judged: Array, watcher: Watcher) -> Fitted:
        """Learn from some lists and stop by others. A best step of 0 means that the plain rule won."""
        config, epoch = self._config, -(-len(learned) // BATCH_LISTS)
        live = self.model
        averaged = torch.optim.swa_utils.AveragedModel(live, avg_fn=self._average)
        optimizer = torch.optim.AdamW(
            live.parameters(), config.learning_rate, weight_decay=config.weight_decay, fused=True
        )
        optimizer.register_step_post_hook(lambda *_: averaged.update_parameters(live))
        batches = np.array_split(judged, -(-len(judged) // 256))
        fitted = fit(
            "Ranker",
            nn.ModuleList([live, averaged]),
            [optimizer],
            lambda _: self._losses(live, self._random.choice(learned, BATCH_LISTS)).mean(),
            lambda: -float(torch.cat([self._losses(averaged.module, batch) for batch in batches]).mean()),
            Schedule(max(config.epochs * epoch, 300), every=int(np.clip(epoch, 20, 200)), patience=3),
            watcher,
            across_ranks=False,
        )
        live.load_state_dict(averaged.module.state_dict())
        return fitted

    def _average(self, average: Tensor, current: Tensor, count: Tensor | int) -> Tensor:
        return average.lerp(current, max(1 - self._config.averaging, 8 / (8 + int(count))))

    def _losses(self, model: nn.Module, lists: Array) -> Tensor:
        features, plain, bought, starts = self._lists
        lengths = starts[lists + 1] - starts[lists]
        held = np.arange(lengths.max()) < lengths[:, None]
        rows = (starts[lists, None] + np.arange(lengths.max()))[held]
        logs = torch.from_numpy(features.take(rows, 0)).to(self._device).float()
        allowed = torch.from_numpy(held).to(self._device)
        scores = model(logs)[:, 0] + torch.from_numpy(plain[rows]).to(self._device)
        scores = logs.new_zeros(held.shape).masked_scatter(allowed, scores)
        wanted = torch.zeros_like(allowed).masked_scatter(
            allowed, torch.from_numpy(bought[rows]).to(self._device)
        )
        unseen = torch.zeros_like(allowed).masked_scatter(allowed, logs[:, TOUCHED] == 0)
        return listwise_loss(scores, wanted, allowed) + UNSEEN_WEIGHT * listwise_loss(scores, wanted, unseen)

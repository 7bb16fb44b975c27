"""The ranker: a small network that learns how to depart from the plain rule."""

from collections.abc import Callable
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
FEW_VISITS = 900
UNSEEN_WEIGHT = 0.5
MASKED = -1e4


@dataclass(frozen=True)
class RankerConfig:
    hidden: tuple[int, int] = (32, 16)
    epochs: int = 12
    learning_rate: float = 0.002
    weight_decay: float = 0.02
    averaging: float = 0.995
    # The noise on each feature, in standard deviations, up to FEW_VISITS. With more it falls as their root.
    noise: float = 0.5
    # Features to hide from it, to measure what they are worth.
    without: tuple[int, ...] = ()


class Lists(NamedTuple):
    """Candidate lists end to end: `Described.logs` in half precision, plain scores, and what was bought."""

    features: Array
    plain: Array
    bought: Mask
    starts: Array
    # What each list counts for: a long visit gives many, and they are much alike.
    shares: Array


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
        sample = torch.from_numpy(lists.features[:: 1 + len(lists.features) // 400_000]).float()
        self.model = Ranker(config, sample).to(self._device)
        # Drawn once, since a batch's worth takes as long to draw as to learn from.
        noise = torch.randn(2 * BATCH_LISTS * int(np.diff(lists.starts).max()), sample.shape[1])
        level = config.noise * min(1, FEW_VISITS / float(lists.shares.sum())) ** 0.5
        self._noise: Tensor = (noise * level * sample.std(0).clamp(min=0.1)).to(self._device)

    def fit(self, learned: Array, judged: Array, watcher: Watcher) -> Fitted:
        """Learn from some lists and stop by others. A best step of 0 means that the plain rule won."""
        config, epoch, shares = self._config, -(-len(learned) // BATCH_LISTS), self._lists.shares
        live = self.model
        averaged = torch.optim.swa_utils.AveragedModel(live, avg_fn=self._average)
        optimizer = torch.optim.AdamW(
            live.parameters(), config.learning_rate, weight_decay=config.weight_decay, fused=True
        )
        optimizer.register_step_post_hook(lambda *_: averaged.update_parameters(live))
        chances, batches = (
            shares[learned] / shares[learned].sum(),
            np.array_split(judged, -(-len(judged) // 256)),
        )

        def loss(_step: int) -> Tensor:
            lists = self._random.choice(learned, BATCH_LISTS, p=chances)
            return self._losses(lambda logs: live(self._blurred(logs)), lists).mean()

        def judge() -> float:
            losses = torch.cat([self._losses(averaged.module, batch) for batch in batches])
            return -float(np.average(losses.cpu().numpy(), weights=shares[judged]))

        schedule = Schedule(max(config.epochs * epoch, 300), every=int(np.clip(epoch, 20, 200)), patience=3)
        both = nn.ModuleList([live, averaged])
        fitted = fit("Ranker", both, [optimizer], loss, judge, schedule, watcher, across_ranks=False)
        live.load_state_dict(averaged.module.state_dict())
        return fitted

    def _average(self, average: Tensor, current: Tensor, count: Tensor | int) -> Tensor:
        return average.lerp(current, max(1 - self._config.averaging, 8 / (8 + int(count))))

    def _blurred(self, logs: Tensor) -> Tensor:
        """On few examples a network would know each item by its exact counts, and learn who bought it."""
        start = int(self._random.integers(len(self._noise) - len(logs)))
        return logs + self._noise[start : start + len(logs)]

    def _losses(self, model: Callable[[Tensor], Tensor], lists: Array) -> Tensor:
        features, plain, bought, starts, _ = self._lists
        lengths = starts[lists + 1] - starts[lists]
        held = np.arange(lengths.max()) < lengths[:, None]
        rows = (starts[lists, None] + np.arange(lengths.max()))[held]
        logs, allowed = self._tensor(features.take(rows, 0)).float(), self._tensor(held)

        def padded(values: Tensor) -> Tensor:
            return values.new_zeros(held.shape).masked_scatter(allowed, values)

        scores = padded(model(logs)[:, 0] + self._tensor(plain[rows]))
        wanted, unseen = padded(self._tensor(bought[rows])), padded(logs[:, TOUCHED] == 0)
        return listwise_loss(scores, wanted, allowed) + UNSEEN_WEIGHT * listwise_loss(scores, wanted, unseen)

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self._device)

"""The training loop that every model shares: steps, early stopping, and gradients across ranks."""

from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple, Protocol

import torch
import torch.distributed as distributed
from torch import Tensor, nn

# step, mean loss since the last point, held-out score
Curve = list[tuple[int, float, float]]


class Watcher(Protocol):
    """Hears how far a named piece of work has come."""

    def __call__(self, name: str, done: int, total: int) -> None: ...


def unwatched(name: str, done: int, total: int) -> None:
    """A Watcher that shows nothing."""


class Schedule(NamedTuple):
    """At most `steps`, judged `every` so many; stop after `patience` judgements without a gain."""

    steps: int
    every: int
    patience: int


class Fitted(NamedTuple):
    best_step: int
    curve: Curve


def ranks() -> tuple[int, int]:
    """This process's rank, and how many there are."""
    return (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)


def device() -> torch.device:
    return (
        torch.device("cuda", torch.cuda.current_device())
        if torch.cuda.is_available()
        else torch.device("cpu")
    )


def fit(
    name: str,
    model: nn.Module,
    optimizers: list[torch.optim.Optimizer],
    loss: Callable[[int], Tensor],
    judge: Callable[[], float] | None,
    schedule: Schedule,
    watcher: Watcher,
    *,
    across_ranks: bool = True,
) -> Fitted:
    """Minimise `loss(step)`, and leave the model as it was when `judge` scored it highest.

    With nothing to judge by, every step is taken and the learning rate falls to nothing.
    """
    shared = across_ranks and ranks()[1] > 1
    curve: Curve = []
    best_step, best_state, losses = 0, None, list[float]()
    best_score = -float("inf")
    rates = [(group, group["lr"]) for optimizer in optimizers for group in optimizer.param_groups]
    for step in range(schedule.steps + 1):
        if judge and (step % schedule.every == 0 or step == schedule.steps):
            score = _judged(model, judge, shared)
            curve.append((step, round(sum(losses) / max(len(losses), 1), 4), float(f"{score:.5g}")))
            losses.clear()
            if score > best_score:
                best_step, best_score, best_state = step, score, deepcopy(model.state_dict())
            elif step - best_step >= schedule.patience * schedule.every:
                break
        if step == schedule.steps:
            break
        for group, rate in rates if judge is None else ():
            group["lr"] = rate * min(1, 2 * (1 - step / schedule.steps))
        model.train()
        model.zero_grad()
        value = loss(step)
        value.backward()  # type: ignore[no-untyped-call]
        if shared:
            _average_gradients(model)
        for optimizer in optimizers:
            optimizer.step()
        losses.append(value.item())
        watcher(name, step + 1, schedule.steps)
    model.eval()
    model.zero_grad()
    watcher(name, schedule.steps, schedule.steps)
    if best_state is not None:
        model.load_state_dict(best_state)
    return Fitted(best_step if judge else schedule.steps, curve)


def rank_score(places: Tensor) -> float:
    """The mean of 1 / sqrt(rank). Unlike a hit rate it moves smoothly, even on a few answers."""
    return float(places.float().rsqrt().mean())


def _judged(model: nn.Module, judge: Callable[[], float], shared: bool) -> float:
    model.eval()
    with torch.no_grad():
        score = [judge()]
    if shared:
        distributed.broadcast_object_list(score)
    return score[0]


def _average_gradients(model: nn.Module) -> None:
    for module in model.modules():
        for parameter in module.parameters(recurse=False):
            gradient = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad.to_dense()
            distributed.all_reduce(gradient)
            gradient /= ranks()[1]
            parameter.grad = gradient.to_sparse(1) if getattr(module, "sparse", False) else gradient

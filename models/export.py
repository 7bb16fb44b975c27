"""Writes a torch module as an ONNX graph, for serving without torch."""

import warnings
from copy import deepcopy
from pathlib import Path

import torch
from torch import Tensor, nn


def export(module: nn.Module, inputs: dict[str, Tensor], file: Path, varying: str | None = None) -> None:
    """`inputs` are examples of `forward`'s arguments, in order. The one named `varying` has any length."""
    with warnings.catch_warnings(), torch.no_grad():
        # The tracing exporter takes a fraction of a second; the default one takes many.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            deepcopy(module).cpu().eval(),
            tuple(example.cpu() for example in inputs.values()),
            file,
            input_names=list(inputs),
            dynamic_axes={varying: {0: "count"}} if varying else None,
            dynamo=False,
        )

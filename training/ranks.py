"""Joins the other processes when `torchrun` started this one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
import torch.distributed as distributed

from training.encoders import dismiss

# The other ranks wait while the first reads the log, trains the ranker and gates.
LONGEST_WAIT = timedelta(hours=12)


@contextmanager
def process_group() -> Iterator[bool]:
    """Yields whether this is the first rank, which alone talks to the database."""
    if not distributed.is_torchelastic_launched():
        yield True
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo", timeout=LONGEST_WAIT)
    leads = distributed.get_rank() == 0
    yield leads
    # After a failure torchrun ends the other ranks itself.
    if leads:
        dismiss()
    distributed.destroy_process_group()

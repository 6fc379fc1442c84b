"""Dividing an epoch among the processes of a distributed job."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sized
from typing import Any

from rushlight import Generator
from rushlight.utils.data.sampler import Sampler, T_co, batch_count, permutation


def _process_group() -> Any:
    # A job that has set up a group has imported the package.
    distributed = sys.modules.get("rushlight.distributed")
    if distributed is None or not distributed.is_initialized():
        raise ValueError("DistributedSampler needs num_replicas and rank, because no process group is initialised")
    return distributed


class DistributedSampler(Sampler[T_co]):
    """The share of process `rank` in an order that all `num_replicas` processes work out alike from `seed`.

    The shares are made equal by repeating the first indices or, with `drop_last`, by leaving out the last.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        self.num_replicas: int = _process_group().get_world_size() if num_replicas is None else num_replicas
        self.rank: int = _process_group().get_rank() if rank is None else rank
        if not 0 <= self.rank < self.num_replicas:
            raise ValueError(f"rank must be at least 0 and below num_replicas, {self.num_replicas}, got {self.rank}")
        self.dataset, self.shuffle, self.seed, self.drop_last, self.epoch = dataset, shuffle, seed, drop_last, 0
        self.num_samples = batch_count(len(dataset), self.num_replicas, drop_last)
        self.total_size = self.num_samples * self.num_replicas

    def __iter__(self) -> Iterator[Any]:
        length = len(self.dataset)
        order = permutation(length, Generator().manual_seed(self.seed + self.epoch)) if self.shuffle else range(length)
        return iter([order[place % length] for place in range(self.rank, self.total_size, self.num_replicas)])

    def __len__(self) -> int:
        return self.num_samples

    def set_epoch(self, epoch: int) -> None:
        """Choose the order. Without a call before each epoch, every epoch has the same one."""
        self.epoch = epoch

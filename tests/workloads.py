"""Datasets and functions for child processes. Spawned ones import this, so it stays light."""

import os
import random
import signal

import numpy as np

import rushlight


class Items:
    """A dataset whose sample `i` is `get(i)`."""

    def __init__(self, length, get):
        self.length, self.get = length, get

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.get(index)


def draws(lib, index):
    info = lib.utils.data.get_worker_info()
    return index, info.id, info.num_workers, str(info.seed), lib.rand(()), random.random(), np.random.random()


def our_draws(index):
    return draws(rushlight, index)


def process_id(index):
    return os.getpid()


def add_index(index, *tensors):
    for tensor in tensors:
        tensor.detach()[index] += index + 1


def fail_second(index, how):
    if index == 1:
        how()
    signal.pause()

"""Logs for TensorBoard, which tensorboardX writes."""

from __future__ import annotations

from typing import Any

try:
    import tensorboardX
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("utils.tensorboard needs tensorboardX: pip install tensorboardX") from error

__all__ = ["FileWriter", "SummaryWriter"]

FileWriter = tensorboardX.FileWriter


class SummaryWriter(tensorboardX.SummaryWriter):
    """Writes scalars, histograms, images and text to event files in `log_dir`, by default a new folder in `runs`."""

    def __init__(
        self,
        log_dir: Any = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
    ) -> None:
        super().__init__(log_dir and str(log_dir), comment, purge_step, max_queue, flush_secs, filename_suffix)
        self.log_dir = self.logdir

    def get_logdir(self) -> str:
        """The folder of the event files."""
        return self.log_dir

    def add_graph(self, *args: Any, **kwargs: Any) -> None:
        """Raises `NotImplementedError`: no graph is captured."""
        raise NotImplementedError("add_graph(): no graph is captured; `explain` draws what a call did")

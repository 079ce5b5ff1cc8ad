"""What the processes of one job must agree on."""

import atexit
from collections.abc import Callable
from datetime import timedelta
from typing import Any, Self, TypeVar

import torch
from torch import distributed

from graftmt.errors import UserError
from graftmt.training.hardware.devices import Hardware

T = TypeVar("T")

# The others wait while the main process prepares a corpus. One that dies closes its sockets, which ends the wait.
_PATIENCE = timedelta(days=1)


class Processes:
    """Messages go from host to host over gloo, so none of them waits for a GPU."""

    def __init__(self, hardware: Hardware) -> None:
        self.is_main = hardware.rank == 0
        self._group = distributed.new_group(backend="gloo", timeout=_PATIENCE) if hardware.processes > 1 else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: Any) -> None:
        # After a fault, NCCL would wait at exit for work that the other processes will never join.
        if self._group and not error_type:
            atexit.register(lambda: distributed.is_initialized() and distributed.destroy_process_group())

    def from_main(self, work: Callable[[], T]) -> T:
        """The main process alone does `work`. Every process gets its result, or its refusal."""
        if not self._group:
            return work()
        message: list[Any] = [None]
        if self.is_main:
            try:
                message = [work()]
            except UserError as error:
                message = [error]
        distributed.broadcast_object_list(message, src=0, group=self._group)
        if isinstance(message[0], UserError):
            raise message[0]
        return message[0]

    def main_first(self, work: Callable[[], T]) -> T:
        """The others start on `work` when the main process is done, and so find its downloads and caches."""
        results = []
        self.from_main(lambda: results.append(work()))
        return results[0] if self.is_main else work()

    def largest(self, *numbers: int) -> list[int]:
        """The maximum of each number over all processes."""
        if not self._group:
            return list(numbers)
        shared = torch.tensor(numbers)
        distributed.all_reduce(shared, distributed.ReduceOp.MAX, group=self._group)
        return shared.tolist()

    def wait(self) -> None:
        self.largest(0)

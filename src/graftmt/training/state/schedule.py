"""A run's number of steps, where that is revised as the run goes."""

from dataclasses import dataclass
from itertools import pairwise

from torch.optim.lr_scheduler import LRScheduler


@dataclass
class Schedule:
    revisions: list[list[int]]
    """[step, steps]: after that step, the run was to end at this one. The first is made at step 0."""

    @property
    def steps(self) -> int:
        return self.revisions[-1][1]

    def steps_at(self, step: int) -> int:
        return next(steps for made_at, steps in reversed(self.revisions) if made_at <= step)

    def position(self, step: int) -> float:
        """The step of the first plan that this one stands for. Each revision stretches only what is left."""
        position, length = 0.0, self.revisions[0][1]
        for (made_at, steps), (until, _) in pairwise([*self.revisions, [step, 0]]):
            if made_at < step:
                position += (length - position) * (min(until, step) - made_at) / (steps - made_at)
        return position

    def marks_passed(self, step: int, share: float) -> int:
        """How many times that share of the run is over. No revision moves a mark that has been passed."""
        return int(self.position(step) / self.revisions[0][1] / share + 1e-9)

    def stretch(self, scheduler: LRScheduler) -> None:
        """Makes a scheduler for the first plan follow every revision. One that goes by scores needs nothing."""
        if rates := getattr(scheduler, "lr_lambdas", None):
            rates[:] = [lambda step, rate=rate: rate(self.position(step)) for rate in rates]

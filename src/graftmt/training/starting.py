"""How the processes of a job agree on its plan, and on where the run starts."""

import logging
from functools import partial

import torch
from transformers import set_seed

from graftmt.config import Config
from graftmt.dataset.prepare import PreparedCorpus
from graftmt.errors import UserError
from graftmt.store.runs import is_run
from graftmt.tokenization.pair import Tokenizers
from graftmt.training.job import Job
from graftmt.training.planning.costs import estimate_speed
from graftmt.training.planning.plan import Plan, plan_run
from graftmt.training.state.record import Record, describe_data, describe_run
from graftmt.training.state.resuming import Start, find_start, lock_and_read, open_run
from graftmt.training.state.schedule import Schedule

logger = logging.getLogger(__name__)


def run_to_resume(job: Job) -> Record | None:
    earlier = job.processes.from_main(partial(lock_and_read, job.folder, job.overwrite))
    job.clock.lap("start_up")
    return earlier


def plan_start(
    job: Job, config: Config, tokenizers: Tokenizers, corpus: PreparedCorpus, earlier: Record | None
) -> tuple[Plan, Start]:
    set_seed(config.train.seed)
    speed = earlier.speed if earlier else None
    if config.train.minutes and not speed:
        size = tokenizers.target_side.size
        speed = job.processes.from_main(partial(estimate_speed, config.model, size, job.hardware))
    try:
        pinned, text = (earlier.pin(config), earlier.data["mixture"]) if earlier else (config, None)
        plan = plan_run(pinned, corpus, tokenizers, job.hardware, speed=speed, resumed_text=text)
        record = describe_run(config, plan, overwrite=job.overwrite)
        start = job.processes.from_main(partial(find_start, job.folder, earlier, record, plan, job.overwrite))
    except UserError:
        if not (earlier and job.overwrite):
            raise
        return plan_start(job, config, tokenizers, corpus, None)
    if earlier and job.overwrite:
        logger.info("The same command started this run, so --overwrite does not apply again.")
    if start.record.schedule:
        plan.steps = Schedule(start.record.schedule).steps
    job.clock.lap("data")
    job.clock.add(start.seconds)
    return plan, start


def open_folder(job: Job, plan: Plan, start: Start) -> None:
    job.clock.lap("model")
    job.processes.from_main(partial(open_run, job.folder, start, plan, fp16=job.hardware.dtype == torch.float16))
    if any(job.processes.largest(int(describe_data(plan) != start.record.data or not is_run(job.folder.path)))):
        raise UserError(
            f"The machines do not all see the same {job.folder.path} and the same data. "
            "Put both on a file system that they share."
        )

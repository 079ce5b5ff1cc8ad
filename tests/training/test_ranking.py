import pytest
from transformers import TrainerState

from graftmt.config import TrainConfig
from graftmt.training.ranking import Ranking


@pytest.mark.parametrize(("first_bleu", "best", "gives_up"), [(0.02, 7, False), (1.5, 1, True)])
def test_bleu_at_chance_neither_wins_nor_stops_a_run_whose_loss_falls(first_bleu, best, gives_up):
    scores = enumerate([first_bleu, 0, 0, 0, 0, 0, 0], 1)
    logs = [{"step": step, "eval_bleu": bleu, "eval_loss": 10 - step} for step, bleu in scores]
    ranking = Ranking(TrainConfig(), TrainerState(log_history=logs))
    assert (ranking.steps[0], ranking.out_of_patience) == (best, gives_up)

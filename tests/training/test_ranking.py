import pytest
from transformers import TrainerState

from graftmt.config import TrainConfig
from graftmt.training.ranking import Ranking


@pytest.mark.parametrize(
    ("first_bleu", "losses", "best", "gives_up"),
    [
        (0.02, [9, 8, 7, 6, 5, 4, 3], 7, False),
        (1.5, [9, 8, 7, 6, 5, 4, 3], 1, False),
        (1.5, [9, 8, 7, 8, 8, 8, 8], 1, False),
        (1.5, [9, 7, 8, 8, 8, 8, 8], 1, True),
    ],
)
def test_bleu_at_chance_never_wins_and_a_run_whose_loss_falls_goes_on(first_bleu, losses, best, gives_up):
    scores = enumerate(zip([first_bleu, 0, 0, 0, 0, 0, 0], losses, strict=True), 1)
    logs = [{"step": step, "eval_bleu": bleu, "eval_loss": loss} for step, (bleu, loss) in scores]
    ranking = Ranking(TrainConfig(), TrainerState(log_history=logs))
    assert (ranking.steps[0], ranking.out_of_patience) == (best, gives_up)

import pytest
from transformers import TrainerState

from graftmt.config import TrainConfig
from graftmt.training.state.ranking import Ranking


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


@pytest.mark.parametrize(
    ("evaluations", "best"),
    [
        ([(4.26, 3.40), (4.18, 3.25)], 2),
        ([(5.50, 3.40), (4.18, 3.25)], 1),
        ([(4.26, 3.25), (4.18, 3.40)], 1),
        ([(10.9, 2.43), (11.2, 2.66), (11.5, 2.86)], 3),
    ],
)
def test_a_later_model_with_a_lower_loss_wins_unless_its_bleu_is_clearly_behind(evaluations, best):
    logs = [{"step": step, "eval_bleu": bleu, "eval_loss": loss} for step, (bleu, loss) in enumerate(evaluations, 1)]
    assert Ranking(TrainConfig(), TrainerState(log_history=logs)).steps[0] == best

import torch

from graftmt.model.inference import eval_mode
from graftmt.training.fast.head import TrainingHead


def test_training_after_an_evaluation_uses_the_current_output_weights():
    torch.manual_seed(0)
    head = TrainingHead(torch.nn.Linear(8, 20), None)
    model, states = torch.nn.Sequential(head, torch.nn.Dropout().eval()), torch.ones(1, 1, 8)

    def loss(layer):
        with layer.scoring(model, torch.tensor([0]), torch.tensor([[3]]), 0.0):
            return layer(states)

    with torch.autocast("cpu", torch.bfloat16):
        with eval_mode(model), torch.no_grad():
            head(states)
        head.weight.data[3] += 1
        assert loss(head) == loss(TrainingHead(head, None))
    assert [module.training for module in model.modules()] == [True, True, False]

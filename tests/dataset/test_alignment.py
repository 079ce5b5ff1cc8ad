import random
from collections import defaultdict

import numpy as np

from graftmt.dataset.alignment import ROUNDS, SMOOTHING, align


def plain_model_one(sources, targets):
    chance = defaultdict(lambda: 1.0)

    def posteriors(source, target):
        table = np.array([[chance[s, t] for t in target] for s in source])
        return table / table.sum(0)

    for _ in range(ROUNDS):
        counts, totals = defaultdict(float), defaultdict(float)
        for source, target in zip(sources, targets, strict=True):
            for (row, column), weight in np.ndenumerate(posteriors(source, target)):
                counts[source[row], target[column]] += weight
                totals[source[row]] += weight
        chance = {(s, t): count / (totals[s] + SMOOTHING) for (s, t), count in counts.items()}
    return [posteriors(*pair) for pair in zip(sources, targets, strict=True)]


def test_the_vectorised_model_equals_the_plain_one_and_finds_the_dictionary():
    rng = random.Random(0)
    sources = [rng.choices(range(15), k=rng.randint(1, 6)) for _ in range(150)]
    targets = [[100 + word for word in rng.sample(source, len(source))] for source in sources]
    found = align(sources, targets)
    for source, target, ours, plain in zip(sources, targets, found, plain_model_one(sources, targets), strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-6)
        assert [100 + source[row] for row in ours.argmax(0)] == target


def test_an_empty_target_aligns_to_nothing():
    assert [block.shape for block in align([[1, 2], [3]], [[], [4]])] == [(2, 0), (1, 1)]

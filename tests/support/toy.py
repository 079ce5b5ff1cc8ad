"""A word-for-word Korean-English task that a tiny model learns in seconds."""

import csv
import random

WORDS = {
    "고양이": "cat",
    "개": "dog",
    "새": "bird",
    "물": "water",
    "집": "house",
    "책": "book",
    "나무": "tree",
    "사과": "apple",
    "학교": "school",
    "친구": "friend",
    "바다": "sea",
    "달": "moon",
}
# The tiny tokenizers know these, but `toy_pairs` uses them only when asked.
EXTRA_WORDS = {"호랑이": "tiger", "기차": "train"}


def toy_pairs(count, seed=0, words=WORDS, lengths=(2, 5)):
    """`count` distinct (Korean, English) pairs. No word repeats within a sentence."""
    generator = random.Random(seed)
    pairs = {}
    while len(pairs) < count:
        sentence = generator.sample(list(words), generator.randint(*lengths))
        pairs[" ".join(sentence)] = " ".join(words[word] for word in sentence)
    return list(pairs.items())


def write_csv(path, pairs, header=("ko", "en")):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *pairs])
    return path

"""Text to score: references, and systems' outputs of a chosen quality."""

import random

KOREAN_REFERENCES = [
    "나는 어제 친구와 함께 도서관에 갔다.",
    "이 식당의 김치찌개는 정말 맛있습니다.",
    "내일 아침에 비가 오면 우산을 가져가세요.",
    "그는 3년 동안 서울에서  일했어요. ",
    "회의는 오후 두 시에 시작됩니다.",
]
KOREAN_OUTPUTS = [
    "저는 어제 친구와 도서관으로 갔다.",
    "이 식당 김치찌개가 정말 맛있어요.",
    "내일 아침 비가 오면 우산을 챙기세요.",
    "그는 서울에서 3년 동안 일했다.",
    "",
]
_WORDS = ["the", "a", "cat", "dog", "river", "city", "sees", "finds", "old", "small", "near", "with", "today", "and"]


def sentences(count, longest=14):
    generator = random.Random(0)
    return [" ".join(generator.choices(_WORDS, k=generator.randint(3, longest))) + "." for _ in range(count)]


def noisy_copies(lines, error_rate, seed=0):
    """Each word is replaced, or now and then dropped, at the given rate."""
    generator = random.Random(seed)

    def copy(word):
        return generator.choice([*_WORDS, "", ""]) if generator.random() < error_rate else word

    return [" ".join(filter(None, map(copy, line.split()))) for line in lines]


def write_lines(path, lines, encoding="utf-8", line_end="\n"):
    path.write_bytes("".join(line + line_end for line in lines).encode(encoding))
    return str(path)

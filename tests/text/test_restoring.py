"""From what a model might write to the finished sentence."""

import pytest

from graftmt.text.direction import Direction
from graftmt.text.glossary import Glossary
from graftmt.text.items import find_items, find_pairs
from graftmt.text.layout import split_line
from graftmt.text.reading import read
from graftmt.text.restoring import Restorer
from graftmt.text.stand_ins import draft

TERMS = Glossary({"앱": "app", "요금제": "plan", "folder": "폴더", "file": "파일"})


def restored(source, output, hint="", languages=("ko", "en"), hide=("span",)):
    direction = Direction(*languages)
    (sentence,) = split_line(source, direction)
    items = find_items(sentence, direction, TERMS)
    pairs = find_pairs(sentence, items)
    shown = draft(sentence, items, pairs, [item for item in items if item.kind in hide])
    opening, closing = next(iter(shown.brackets.values()), "  ")
    output = output.format(*shown.stand_ins.values()).replace("‹", opening).replace("›", closing)
    reading = read(output, items, pairs, shown, direction.target)
    text = Restorer(reading, shown, direction.target).restore(lambda _: 0, dict.fromkeys(pairs, hint))
    return text, [lost.kind for lost in reading.lost]


@pytest.mark.parametrize(
    ("source", "output", "expected", "lost"),
    [
        ("%1$s님이 %2$s에 왔다.", "{1} is where {0} came.", "%2$s is where %1$s came.", []),
        ("%s 파일을 연다.", "Open {0}, the {0} file.", "Open %s, the file.", ["span"]),
        ("%s 파일을 연다.", "Open the file.", "Open the file %s.", ["span"]),
        ("%s 파일을 연다.", "Open the file B now.", "Open the file %s now.", ["span"]),
        ("파일을 연다.", "Open <b>the %d file* 😀", "Open the file", []),
        ("이제 <b>저장</b>을 누른다.", "Now press ‹ Save.›", "Now press <b>Save</b>.", []),
        ("48,500원이다.", "It is 50,000 won.", "It is 48,500 won.", ["number"]),
        ("48,500원이다.", "It is dear.", "It is dear (48,500).", ["number"]),
        ("3월에 7명이 3만 원을 냈다.", "Seven paid 30 thousand in March.", "Seven paid 30 thousand in March.", []),
        ("3월에 왔다.", "He came in July.", "He came in March.", ["number"]),
        ("Stanford에 간다.", "I go to Stanfort.", "I go to Stanford.", ["name"]),
        ("요금제를 바꾼다.", "Plans change.", "Plans change.", []),
    ],
)
def test_each_item_comes_out_once(source, output, expected, lost):
    assert restored(source, output) == (expected, lost)


def test_lost_tags_go_around_the_words_that_translate_what_they_enclosed():
    found = restored("[도움말 센터](/a)를 방문한다.", "Visit the help centre today.", hint="A help center.")
    assert found == ("Visit the [help centre](/a) today.", ["span"])


@pytest.mark.parametrize(
    ("source", "output", "languages", "expected"),
    [
        ("앱을 연다.", "Open a {0}.", ("ko", "en"), "Open an app."),
        ("요금제가 있다.", "{0} is there.", ("ko", "en"), "Plan is there."),
        ("112번째 날이다.", "It is the {0}rd day.", ("ko", "en"), "It is the 112th day."),
        ("Move the file to the folder.", "{0}를 {1}으로 옮긴다.", ("en", "ko"), "파일을 폴더로 옮긴다."),
    ],
)
def test_neighbours_agree_with_the_item_and_not_with_its_stand_in(source, output, languages, expected):
    assert restored(source, output, languages=languages, hide=("term", "number")) == (expected, [])

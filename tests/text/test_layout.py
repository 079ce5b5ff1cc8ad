import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graftmt.text.direction import Direction
from graftmt.text.layout import MAX_CHARS, Sentence, split_line
from graftmt.text.spans import take_spans

KO_EN = Direction("ko", "en")


def shown(line, direction=KO_EN):
    """With each sentence between ‹ and ›."""
    return "".join(part if isinstance(part, str) else f"‹{part}›" for part in split_line(line, direction))


@pytest.mark.parametrize(
    "expected",
    [
        '  - "‹비가 와요.› ‹집에 가요.›"  ',
        "> 1. [ ] ‹손을 씻으세요.› 😀",
        "## (‹설치 방법›) ##",
        "‹물›\t‹사과›<br>‹학교›\\n‹집›",
        "| ‹요금제› | 2TB |",
        "<p><b>‹비가 와요.› ‹집에›</b> ‹가요.›</p>",
        "<i>‹줄을 넘어가요›",
        "{\\an8}- ‹어디 가요?›",
        '‹"가자" 하고 "싫어"›',
        "‹**설정**과 **계정**›",
        "**‹저장하세요›**.",
        "‹-5도예요.› ‹C#을 배워요.›",
        "‹{name}님, %s›",
        "‹비가 와요.› It is raining.",
        "{count, plural, one {‹파일 #개›} other {‹파일 #개›}}",
    ],
)
def test_what_is_translated_and_what_stays(expected):
    assert shown(expected.replace("‹", "").replace("›", "")) == expected


@pytest.mark.parametrize(
    ("languages", "line", "expected"),
    [
        (("ja", "en"), "雨です。帰ります。", "‹雨です。› ‹帰ります。›"),
        (("en", "ja"), "It rains. We go.", "‹It rains.›‹We go.›"),
        (("en", "ko"), "USB 케이블이 필요해요.", "USB 케이블이 필요해요."),
        (("en", "ko"), "I love 김치 so much.", "‹I love 김치 so much.›"),
        (("de", "en"), "Please do not open the door.", "Please do not open the door."),
        (("de", "en"), "Download Manager starten", "‹Download Manager starten›"),
        ((None, None), "Any text. 123", "‹Any text.› 123"),
    ],
)
def test_other_directions(languages, line, expected):
    assert shown(line, Direction(*languages)) == expected


@pytest.mark.parametrize(
    "span",
    [
        "%s",
        "%1$s",
        "%(name)s",
        "%.2f",
        "%@",
        "{0}",
        "{name}",
        "{price:.2f}",
        "{{count}}",
        "${user}",
        "$HOME",
        "&nbsp;",
        ":tada:",
        "@minji",
        "<img/>",
        "<name>",
        "[^1]",
        "`a.b`",
        "<code>x</code>",
        "https://a.example/x_(y)?q=1",
        "www.a.example",
        "a.b@c.example",
        "<https://a.example>",
        "os.path.join()",
        "snake_case",
        "camelCase",
        "__init__",
        "--dry-run",
        "/usr/bin/env",
        "010-1234-5678",
        "v3.2.1",
        "👨\u200d👩\u200d👧",
        "🇰🇷",
        "👍🏽",
        "1️⃣",
    ],
)
def test_a_span_is_found_whole_beside_a_particle_and_a_full_stop(span):
    for line in (f"먼저 {span}을 보세요", f"보세요: {span}."):
        assert [found.text for found in take_spans(line)[1]] == [span]


@pytest.mark.parametrize(
    "text", ["50% 할인", "100% sure", "2 * 3 < 7 > 1", "e.g. the U.S. at 3.5", "1.200.000", "a [b] c"]
)
def test_ordinary_text_holds_no_span(text):
    assert take_spans(text)[1] == []


PARTS = [
    "비",
    "와요.",
    " ",
    "<b>",
    "</b>",
    "**",
    "[",
    "](a)",
    "%s",
    "😀",
    '"',
    "(",
    ")",
    "\t",
    "1. ",
    "`",
    "\U000f0001",
    "a",
]


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.lists(st.sampled_from(PARTS), max_size=30).map("".join))
def test_the_parts_add_up_to_the_line(line):
    assert "".join("".join(map(str, split_line(line, KO_EN))).split()) == "".join(line.split())


@pytest.mark.parametrize("unit", ["가", "가 ", "가%s", "<b>가", "[가", '"가', "가1,", "**가** "])
def test_an_endless_sentence_is_cut(unit):
    sentences = [part for part in split_line(unit * 3000, KO_EN) if isinstance(part, Sentence)]
    assert sum(str(sentence).count("가") for sentence in sentences) == 3000
    assert all(len(sentence.text) <= MAX_CHARS and len(sentence.spans) <= 24 for sentence in sentences)

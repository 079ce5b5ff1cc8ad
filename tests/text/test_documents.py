"""Each passage is replaced by its text in capitals, which shows what would be translated."""

import pytest

from graftmt.text.documents import find_passages, text_of, with_translations


def translated(document, format, translate=str.upper):
    lines = document.split("\n")
    passages = find_passages(lines, format)
    texts = [text_of(passage, lines, "en") for passage in passages]
    written = with_translations(lines, passages, list(map(translate, texts)))
    return "\n".join(line for line in written if line is not None), [text.strip() for text in texts]


MARKDOWN = """---
title: front matter
---
# Heading #

> one two three
> four five six  
> seven

- item
  ```sh
  fenced code
  ```

Setext
======

    indented code

| a \\| b | c |
|:--|--:|
| d | e |

<div
  alt="in a tag"> caption
<script>
run()
</script>

[id]: https://a.example "title"
"""  # noqa: W291


def test_markdown_keeps_all_but_its_text():
    document, texts = translated(MARKDOWN, "markdown")
    assert texts == ["Heading", "one two three four five six", "seven", "item", "Setext", "a \\| b", *"cde", "caption"]
    assert document.lower() == MARKDOWN.lower()
    assert all(kept in document for kept in ("front matter", "fenced code", "indented code", "in a tag", "run()"))


VTT = """WEBVTT - title

NOTE a comment

intro
00:01.000 --> 00:02.000 align:start
a sentence that runs
over two of the lines

00:03.000 --> 00:04.000
- first speaker
- second speaker
3
00:00:05,000 --> 00:00:06,000
no blank line before
"""


def test_subtitles_join_a_cues_lines_unless_another_speaker_begins():
    document, texts = translated(VTT, "vtt")
    assert texts == [
        "a sentence that runs over two of the lines",
        "- first speaker",
        "- second speaker",
        "no blank line before",
    ]
    assert document.lower() == VTT.lower() and "NOTE a comment" in document and "\nintro\n" in document


@pytest.mark.parametrize(
    ("translation", "expected"),
    [
        ("Hi", "> Hi  \n> Hi"),
        ("see `a b c d e` - 1. now", "> see `a b c d e` - 1.\n> now  \n> see `a b c d e` - 1. now"),
    ],
)
def test_wrapping_makes_no_empty_line_and_no_new_list_and_splits_no_span(translation, expected):
    assert translated("> one\n> two  \n> three", "markdown", lambda _: translation)[0] == expected

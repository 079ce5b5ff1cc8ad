import io
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graftmt.corpus.text import MAX_FIELD_CHARS
from graftmt.decoding.lines import WINDOW_LINES, input_windows
from graftmt.errors import UserError


class Pipe(io.RawIOBase):
    """Gives its bytes a few at a time, and cannot seek."""

    def __init__(self, content, size):
        self.content, self.size = io.BytesIO(content), size

    def readable(self):
        return True

    def readinto(self, buffer):
        return self.content.readinto(memoryview(buffer)[: self.size])


def piped(content, size=2**16, encoding=None):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(Pipe(content, size))))
        return [line for window in input_windows(None, encoding) for line in window]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("a가😀 \u2028")), st.sampled_from(["\n", "\r\n"]), st.integers(1, 9))
def test_a_pipe_gives_the_same_lines_however_its_bytes_arrive(lines, end, size):
    assert piped("".join(line + end for line in lines).encode(), size) == lines


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp949"])
def test_a_pipe_is_read_in_the_encoding_that_it_was_saved_in(encoding):
    lines = ["나는 오늘 학교에 갑니다.", "", "내일은 비가 올 것 같아요."]
    assert piped("\r\n".join(lines).encode(encoding)) == lines


def test_bad_bytes_and_endless_lines_are_refused_by_line():
    with pytest.raises(UserError, match="line 3: this is not utf-8"):
        piped(b"one\ntwo\nthr\xffee\n", size=4)
    with pytest.raises(UserError, match="line 2: over the limit"):
        piped(b"one\n" + b"a" * (MAX_FIELD_CHARS + 1))


def test_a_file_comes_in_bounded_windows(tmp_path):
    (tmp_path / "input").write_text("line\n" * (2 * WINDOW_LINES + 1))
    assert [len(window) for window in input_windows(tmp_path / "input")] == [WINDOW_LINES, WINDOW_LINES, 1]


@pytest.mark.parametrize("content", ["가\r\n나\r\n\x1a", "가\r나\r", "가 and a\0NUL\n\ufeff나"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_pipe_and_a_file_give_the_same_lines(tmp_path, content, encoding):
    (tmp_path / "input").write_bytes(content.encode(encoding))
    assert [piped(content.encode(encoding))] == list(input_windows(tmp_path / "input"))


def test_a_pipe_may_begin_with_ascii_or_with_a_damaged_byte():
    lines = ["Plain ASCII says nothing.", "나는 오늘 학교에 갑니다."]
    assert piped("\n".join(lines).encode("cp949"), size=3) == lines
    with pytest.raises(UserError, match="line 1: this is not utf-8"):
        piped(b"\xff" + "\n".join(lines).encode())

import pytest

from tests.support.reading import GERMAN, PAIRS, read, read_all, refusal, save


@pytest.fixture
def table(tmp_path):
    """Rows from a template in which {0} and {1} are the sides and {n} is the row's number."""

    def write(header, template, pairs=PAIRS):
        rows = [header] * bool(header) + [template.format(*pair, n=n) for n, pair in enumerate(pairs, 1)]
        return save(tmp_path / "a.tsv", "\n".join(rows).replace("|", "\t"))

    return write


@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("EN|KO", "{1}|{0}"),
        ("kor_Hang|eng_Latn", "{0}|{1}"),
        ("koText|English sentence", "{0}|{1}"),
        ("Exported|2024-01-02\n\nNo.|한국어|영어", "{n}|{0}|{1}"),
        ("source|ko_original|ko|mt|en|word_count_en", "A blog|원래 글 {n}|{0}|Machine text.|{1}|3"),
        ("src|tgt|source_language", "{1}|{0}|en"),
        ("출처|원문|번역문|비고", "어느 책 {n}|{0}|{1}|Checked it twice."),
        ("원문|English", "{0}|{1}"),
        ("first|second", "{0}|{1}"),
        ("row|문장|rendering", "{n}|{0}|{1}"),
        ("|0|1", "{n}|{0}|{1}"),
        ("A title", "{0}|{1}"),
        ("프로젝트|Phrase book\n한국어|영어", "{0}|{1}"),
        ("ko|de|text", "{0}|Ein Satz {n}.|{1}"),
        ("", "S-00{n}|{1}|{0}|CC-BY 2.0 (France) Attribution: example.org #{n}"),
        ("", "{n} March 2024|2024년 3월 {n}일|https://example.org/a|{0}|{1}"),
        ("", "일상 대화|{0}|{1}|small talk"),
    ],
)
def test_columns_are_found(table, header, template):
    assert read(table(header, template)) == PAIRS


@pytest.mark.parametrize("first", [("한국어", "Korean"), ("OK", "OK"), ("공공칠", "007"), ("날짜", "date")])
def test_first_pair_is_not_taken_for_a_header(table, first):
    pairs = [first, *PAIRS]
    assert read(table("", "{0}|{1}", pairs)) == pairs


def test_single_row(table):
    assert read(table("", "{n}|{1}|{0}", PAIRS[:1])) == PAIRS[:1]


@pytest.mark.parametrize(
    ("header", "template", "languages"),
    [
        ("English|Deutsch", "{1}|{0}", "de-en"),
        ("target|id|source", "{1}|{n}|{0}", "de-en"),
        ("id|en|text", "{n}|{1}|{0}", "de-en"),
        ("id|en|Indonesian", "{n}|{1}|{0}", "id-en"),
        ("highlights|article|id", "{1}|{0}|ab{n}", "en-en"),
        ("title|summary|article", "News: {1}|{1}|{0}", "en-en"),
        ("en|xx", "{1}|{0}", "xx-en"),
        ("text|translation", "{0}|{1}", "de-en"),
        ("id|review|translation", "{n}|{0}|{1}", "de-en"),
        ("de|en|review", "{0}|Well, {1}|{1}", "de-en"),
        ("de|review|en", "Nun, {0}|{0}|{1}", "de-en"),
    ],
)
def test_header_decides_where_the_script_cannot(table, header, template, languages):
    assert read(table(header, template, GERMAN), languages) == GERMAN


def test_japanese_is_told_from_chinese(table):
    pairs = [("水をください。", "请给我水。"), ("また明日。", "明天见。")]
    assert read(table("", "{1}|{0}", pairs), "ja-zh") == pairs


def test_one_script_and_no_header_is_refused_with_the_setting(table):
    path = table("", "{n}|{0}|{1}", GERMAN)
    message = refusal(path, "de-en")
    assert "2  (no name): Ein Hund läuft." in message
    assert '--data.columns="[2, 3]"' in message
    assert read(path, "de-en", columns=[2, 3]) == GERMAN


@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("ko|en|en_edited", "{0}|Not yet, {n}.|{1}"),
        ("ko|en_final|en_reviewed|en_draft", "{0}|{1}|Not yet, {n}.|Nor this, {n}."),
        ("국문|영문초벌|영문감수|검수 의견", "{0}|Not yet, {n}.|{1}|Reads well now, {n}."),
        ("원문|번역문|Post-edit|Reviewer", "{0}|Well, {1}|{1}|Team A"),
        ("원문|원문 수정|DeepL|번역", "음, {0}|{0}|Well, {1}|{1}"),
        ("ko|en|review", "{0}|{1}|OK"),
        ("ko|en|review", "{0}|{1}|{1}"),
        ("ko|en|context", "{0}|{1}|Spoken at a counter, {n}."),
    ],
)
def test_the_latest_version_of_a_side_is_taken(table, header, template):
    assert read(table(header, template)) == PAIRS


@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("Korean|English|Team B", "{0}|{1}|Well, {1}"),
        ("원문|1차수정|2차수정", "{0}|{1}|Well, {1}"),
        ("ko|en|review", "{0}|{1}|Too formal for item {n}."),
    ],
)
def test_versions_that_no_header_ranks_are_refused(table, header, template):
    assert "columns 2 and 3 could each be the target" in refusal(table(header, template))


def test_a_rank_does_not_say_which_side_a_column_is(table):
    assert "could each be the source" in refusal(table("id|draft|final", "{n}|{0}|{1}", GERMAN), "de-en")


def test_a_review_of_some_rows_is_refused(tmp_path):
    path = save(tmp_path / "a.csv", "ko,en,en_reviewed\n물 주세요.,Give water.,Water please.\n안녕.,Hello.,\n")
    assert "columns 2 and 3 could each be the target" in refusal(path)


def test_a_column_in_the_other_chinese_script_is_not_taken(table):
    assert "no column holds the target" in refusal(table("en|zh-TW", "{1}|請給我水{n}。"), "en-zh-CN")


def test_a_term_list_keeps_its_roles_beside_example_sentences(table):
    terms = [("물", "water"), ("내일", "tomorrow")]
    assert read(table("source|target|example", "{0}|{1}|이렇게 {n}번 씁니다.", terms)) == terms


@pytest.mark.parametrize("header", ["", "ko|en1|en2", "ko|en|English", "ko|en|en2"])
def test_two_columns_for_one_side_are_refused(table, header):
    assert "columns 2 and 3 could each be the target" in refusal(table(header, "{0}|{1}|Put another way, {n}."))


@pytest.mark.parametrize("header", ["ko|mt", "ko|de"])
def test_machine_output_or_another_language_is_never_the_reference(table, header):
    assert "no column holds the target" in refusal(table(header, "{0}|{1}"))


@pytest.mark.parametrize(
    "columns", [["Q", "second answer"], "q, 3", [1, 3], {"target": 3}, {"en": "Second Answer", "ko": "q"}]
)
def test_given_columns(table, columns):
    assert read(table("q|first answer|second answer", "{0}|Not this one.|{1}"), columns=columns) == PAIRS


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (["ko", "eng"], "no column is 'eng'"),
        ([1, 9], "no column is 9"),
        ([1, 1], "both sides"),
        ({"fr": 1}, "no key fr"),
    ],
)
def test_wrong_columns(table, columns, message):
    assert message in refusal(table("ko|en", "{0}|{1}"), columns=columns)


def test_header_that_contradicts_the_text_is_followed_with_a_warning(table, caplog):
    assert read(table("ko|en", "{1}|{0}")) == [pair[::-1] for pair in PAIRS]
    assert "column 1 does not look like ko" in caplog.text


def test_split_by(table):
    path = table("Speaker|ko|en", "s{n}|{0}|{1}")
    assert [pair.group for pair in read_all(path, split_by="speaker")] == ["s1", "s2"]
    assert {pair.group for pair in read_all(path, split_by="file")} == {str(path)}
    assert "data.split_by" in refusal(path, split_by="document")
    assert read(path, split="validation", split_by="document") == PAIRS

import pytest

from tests.support.reading import PAIRS, read, read_all, refusal, save


@pytest.mark.parametrize(
    "content",
    [
        'ko,en\r물 좀 주세요.,"Water, please."\r내일 만나요.,See you tomorrow.\r',
        'ko, en\n물 좀 주세요., "Water, please."\n내일 만나요., See you tomorrow.\n',
        'ko,en,\n물 좀 주세요.,"Water, please.",\n\n,,\n내일\r만나요.,See you tomorrow.,a note\n',
        "sep=;\nko;en\n물 좀 주세요.;Water, please.\n내일 만나요.;See you tomorrow.",
        "물 좀 주세요. ||| Water, please.\n내일 만나요. ||| See you tomorrow.\n",
        '물 좀 주세요.,"Water, please.",1|2\n내일 만나요.,See you tomorrow.,3|4\n',
        "ko\ten\n물 좀 주세요.\tWater, please.\n\ufeffko\ten\n내일 만나요.\tSee you tomorrow.\n",
        "```tsv\nko\ten\n물 좀 주세요.\tWater, please.\n내일 만나요.\tSee you tomorrow.\n```\n",
        '"ko"\t"en"\n"1"\t"물 좀 주세요."\t"Water, please."\n"2"\t"내일 만나요."\t"See you tomorrow."\n',
    ],
    ids=["mac", "spaced", "ragged", "hint", "fast_align", "pipe in a cell", "joined", "fenced", "row names"],
)
def test_ways_of_saving(tmp_path, content):
    assert read(save(tmp_path / "a.csv", content)) == PAIRS


def test_cells_are_always_text(tmp_path):
    cells = ["NA", "null", "007", "NaN", "None", "1.50", "true"]
    path = save(tmp_path / "a.csv", "ko,en\n" + "".join(f"값,{cell}\n" for cell in cells))
    assert [target for _, target in read(path)] == cells


@pytest.mark.parametrize(
    "targets",
    [
        ['"Close the door.', "Yes.", "No."],
        ['"Close the door.', "Yes.", 'Now."'],
        ['"Close the door."', *["Yes."] * 300, 'He said "no".'],
    ],
    ids=["unclosed", "closed two lines later", "bare quote after the head"],
)
def test_quotes_in_a_corpus_tool_tsv_are_text(tmp_path, targets):
    path = save(tmp_path / "a.tsv", "".join(f"문장\t{target}\n" for target in targets))
    assert read(path) == [("문장", target) for target in targets]


def test_quotes_in_an_excel_tsv_are_quoting(tmp_path):
    path = save(tmp_path / "a.txt", 'ko\ten\r\n"두\n줄"\t"He said ""no""."\r\n물\twater\r\n', "utf-16")
    assert [(*pair[:2], pair.line) for pair in read_all(path)] == [("두 줄", 'He said "no".', 2), ("물", "water", 4)]


def test_short_row_has_an_empty_side(tmp_path):
    assert read(save(tmp_path / "a.csv", "ko,en\n물,water\n불\n")) == [("물", "water"), ("불", "")]


def test_reference_keeps_its_spacing(tmp_path):
    (pair,) = read_all(save(tmp_path / "a.tsv", "ko\ten\n물\ta  cafe\u0301\u00a0!\n"))
    assert (pair.target, pair.raw_target) == ("a café !", "a  café\u00a0!")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ko,en\n물,water\n네,Yes, sir\n불,fire\n응,Oh, yes\n", "a.csv, lines 3, 5: more than the 2 cells"),
        ("ko,en,\n물,water,\n네,Yes, sir,\n", "a.csv, line 3: more than"),
        ("물\twater\n네\tYes\tsir\n불\tfire\n", "a.csv, line 2: more than"),
        ('ko,en\n물,water\n네,"Yes\n불,fire\n', "a.csv, line 3: a quoted cell"),
        pytest.param("a," * 20_000, "line 1: over the limit of 16,384 columns", id="wide"),
        ("ko,en\n", "holds no pairs"),
        ("", "holds no pairs"),
        ("물\n불\n", "has one column"),
    ],
)
def test_refusals(tmp_path, content, message):
    assert message in refusal(save(tmp_path / "a.csv", content))

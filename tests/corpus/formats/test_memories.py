"""TMX, XLIFF and PO."""

import pytest

from graftmt.config import load_config
from tests.support.reading import GERMAN, PAIRS, read, read_all, refusal, save, suggested


def save_tmx(path, *units, doctype=""):
    tuv = '<tuv xml:lang="{}"><seg>{}</seg></tuv>'.format
    body = "\n".join(f'<tu><prop type="doc">d1</prop>{"".join(map(tuv, unit, unit.values()))}</tu>' for unit in units)
    return save(path, f'<?xml version="1.0" encoding="UTF-16"?>{doctype}\n<tmx><body>\n{body}\n</body></tmx>')


def test_tmx_drops_formatting_codes_and_other_languages(tmp_path):
    marked = "<bpt>&lt;b></bpt>Water<ept>&lt;/b></ept>, <hi>please</hi>.<ph>&lt;img/></ph>"
    units = [{"de": "Wasser", "ko-KR": PAIRS[0][0], "en-US": marked}, {"de": "Ja", "en": "Yes"}]
    path = save_tmx(tmp_path / "a.tmx", *units, {"KO": PAIRS[1][0], "en-GB": PAIRS[1][1]})
    assert [pair[:2] + pair[3:5] for pair in read_all(path, split_by="doc")] == [
        (*PAIRS[0], 3, "d1"),
        (*PAIRS[1], 5, "d1"),
    ]
    assert "de, en, en-gb" in refusal(path, "fr-en")


def test_tmx_with_two_forms_of_a_language(tmp_path):
    path = save_tmx(tmp_path / "a.tmx", {"ko": "색", "en-US": "color", "en-GB": "colour"})
    assert read(path, columns=load_config(None, suggested(refusal(path))).data.columns) == [("색", "color")]
    assert read(path, columns=["ko", "en-GB"]) == read(path, "ko-en-GB") == [("색", "colour")]


def test_tmx_never_reads_another_file(tmp_path):
    other = save(tmp_path / "other.txt", "private")
    doctype = f'<!DOCTYPE tmx [<!ENTITY other SYSTEM "{other.as_uri()}">]>'
    assert "not valid XML" in refusal(save_tmx(tmp_path / "a.tmx", {"ko": "물", "en": "&other;"}, doctype=doctype))


@pytest.mark.parametrize(
    ("marked", "plain"),
    [
        ('One<ph type="lb"/>two<ph>\\line </ph>three<ph>&lt;w:tab/></ph>four', "One two three four"),
        ("<ph>%1$s</ph> has <ph>{0}</ph> and <ph>{{n}}</ph>", "%1$s has {0} and {{n}}"),
        ("Un<ph>{\\b </ph>us<ph>}</ph>ual<ph>&amp;nbsp;</ph>word", "Unusual word"),
        ("&lt;g0>Save&lt;/g0>&lt;x1/> it&lt;br2/>in &lt;h1> or &lt;b>", "Save it in <h1> or <b>"),
        ("e&#x1e;mail\x1fing&#11;list&#x9;&#x41;&#65;", "e-mailing list AA"),
    ],
)
def test_tmx_codes(tmp_path, marked, plain):
    assert read(save_tmx(tmp_path / "a.tmx", {"ko": "문장", "en": marked})) == [("문장", plain)]


def test_tmx_control_character_across_two_reads(tmp_path):
    units = [{"ko": "문장", "en": "a" + "&#x1E;" * 3000}] * 100
    assert read(save_tmx(tmp_path / "a.tmx", *units)) == [("문장", "a" + "-" * 3000)] * 100


def test_tmx_keeps_the_two_chinese_scripts_apart(tmp_path):
    units = [{"en": "Go.", "zh-CN": "走吧。"}, {"en": "Speak.", "zh-TW": "說話。"}, {"en": "Ask.", "zh-Hans": "请问。"}]
    path = save_tmx(tmp_path / "a.tmx", *units)
    assert read(path, "en-zh-CN") == [("Go.", "走吧。"), ("Ask.", "请问。")]
    columns = load_config(None, suggested(refusal(path, "en-zh"))).data.columns
    assert read(path, "en-zh", columns=columns) == [("Speak.", "說話。")]


def test_a_declared_code_page_is_followed(tmp_path):
    tmx = save_tmx(tmp_path / "a.tmx", *({"de": de, "en": en} for de, en in GERMAN))
    save(tmx, tmx.read_text("utf-8").replace("UTF-16", "ISO-8859-1"), "latin-1")
    po = save(tmp_path / "a.po", po_text("Language: de", GERMAN).replace("UTF-8", "ISO-8859-1"), "latin-1")
    assert read(tmx, "de-en") == read(po, "de-en") == GERMAN


def test_xliff_1(tmp_path, caplog):
    content = """<xliff version="1.2"><file source-language="en-US" target-language="ko" original="a.html"><body>
    <trans-unit><source><g id="1">Hi</g>,<x ctype="lb"/><x equiv-text="{name}"/></source>
      <target><x equiv-text="{name}"/>님 <bpt>&lt;b></bpt>안녕<ept>&lt;/b></ept></target>
      <alt-trans><target>다른 제안</target></alt-trans></trans-unit>
    <trans-unit><source>Yes. No.</source>
      <seg-source><mrk mtype="seg" mid="1">Yes.</mrk> <mrk mtype="seg" mid="2">No.</mrk></seg-source>
      <target><mrk mtype="seg" mid="2">아니요.</mrk> <mrk mtype="seg" mid="1">네.</mrk></target></trans-unit>
    <trans-unit><source>Later</source></trans-unit>
    <trans-unit><source>Soon</source><target state="needs-translation">Soon</target></trans-unit>
    <group translate="no"><trans-unit><source>v1</source><target>v1</target></trans-unit></group>
    </body></file></xliff>"""
    pairs = read_all(save(tmp_path / "a.sdlxliff", content), split_by="original")
    assert [(*pair[:2], pair.line, pair.group) for pair in pairs] == [
        ("{name}님 안녕", "Hi, {name}", 2, "a.html"),
        ("네.", "Yes.", 6, "a.html"),
        ("아니요.", "No.", 6, "a.html"),
    ]
    assert "skipped 2 units" in caplog.text


def test_xliff_2(tmp_path):
    content = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="ko" trgLang="en"><file>
    <unit><originalData><data id="d">%d</data></originalData>
      <segment><source>사진 <ph dataRef="d"/>장</source><target><ph dataRef="d"/> <pc>photos</pc></target></segment>
      <ignorable><source> </source></ignorable>
      <segment><source>끝</source><target>End</target></segment>
      <segment state="initial"><source>아직</source><target>아직</target></segment></unit></file></xliff>"""
    path = save(tmp_path / "a.xml", content)
    assert read(path) == [("사진 %d장", "%d photos"), ("끝", "End")]
    assert "It has en, ko" in refusal(path, "de-en")


def po_text(header, pairs):
    entries = "".join(f'\nmsgid "{msgid}"\nmsgstr "{msgstr}"\n' for msgstr, msgid in pairs)
    return f'# A comment\nmsgid ""\nmsgstr ""\n"{header}\\n"\n"Content-Type: text/plain; charset=UTF-8\\n"\n{entries}'


def test_po_with_mixed_line_ends(tmp_path):
    assert read(save(tmp_path / "a.po", po_text("Language: ko", PAIRS).replace("\n", "\r\n", 3))) == PAIRS


def test_po_entries(tmp_path, caplog):
    entries = """
msgctxt "menu"
msgid "Say "
"\\"hi\\"\\nnow"
msgstr "인사하세요"

msgid "%d file"
msgid_plural "%d files"
msgstr[0] "파일 %d개"

#, fuzzy
msgid "Open"
msgstr "닫기"

msgid "Later"
msgstr ""

#~ msgid "Old"
#~ msgstr "옛것"
"""
    assert [
        (*pair[:2], pair.line) for pair in read_all(save(tmp_path / "a.po", po_text("Language: ko", []) + entries))
    ] == [
        ("인사하세요", 'Say "hi" now', 7),
        ("파일 %d개", "%d file", 12),
        ("파일 %d개", "%d files", 12),
    ]
    assert "skipped 2 units" in caplog.text


@pytest.mark.parametrize(
    ("header", "order"), [("Language: ko_KR", 1), ("Language: ", 1), ("Language: en", -1), ("A: b", -1)]
)
def test_po_languages_come_from_the_header_or_the_script(tmp_path, header, order):
    path = save(tmp_path / "a.po", po_text(header, [pair[::order] for pair in PAIRS]))
    assert read(path) == [pair[::-1] for pair in read(path, "en-ko")] == PAIRS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (po_text("Language: de", GERMAN), "It has de, en"),
        (po_text("Language: ko", [("", "Later")]), "no finished translation"),
        (po_text("Language: ko", PAIRS) + 'msgid "Cut\n', "not a valid PO file"),
    ],
    ids=["other language", "template", "cut"],
)
def test_po_refusals(tmp_path, content, message):
    assert message in refusal(save(tmp_path / "a.po", content))

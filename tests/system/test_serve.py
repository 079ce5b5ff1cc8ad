"""`graftmt serve`, as its clients and a browser meet it."""

import json
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from libretranslatepy import LibreTranslateAPI
from playwright.sync_api import expect

from graftmt import Translator
from tests.support.browser import MARKUP, new_page
from tests.support.serving import serving
from tests.support.toy import toy_pairs
from tests.support.waiting import wait_until

SOURCES = [source for source, _ in toy_pairs(64, seed=5)]
KO_EN = {"source": "ko", "target": "en"}


@pytest.fixture(scope="module")
def translator(toy_checkpoint):
    return Translator.load(toy_checkpoint, device="cpu")


@pytest.fixture(scope="module")
def server(toy_checkpoint, tmp_path_factory):
    """The second model is the first with another target language on record."""
    other = shutil.copytree(toy_checkpoint, tmp_path_factory.mktemp("served") / "ko2de")
    record = json.loads((other / "graftmt.json").read_bytes())
    (other / "graftmt.json").write_text(json.dumps(record | {"target_lang": "de"}))
    with serving(toy_checkpoint, other, "--max-chars=2000") as running:
        yield running
    assert running.log == ""


def translate(server, q, **parameters):
    reply = server.client.post("/translate", json={"q": q, **KO_EN, **parameters})
    assert reply.status_code == 200, reply.text
    return reply.json()


def test_libretranslates_client_works_unchanged_and_32_at_once_get_what_a_file_does(server, translator):
    client = LibreTranslateAPI(server.url)
    with ThreadPoolExecutor(32) as clients:
        assert list(clients.map(lambda q: client.translate(q, "ko", "en"), SOURCES)) == translator.translate(SOURCES)
    assert client.detect("오늘은 날씨가 좋습니다.") == [{"confidence": 100.0, "language": "ko"}]
    assert client.detect("The weather is fine today.")[0]["language"] == "en"
    assert client.languages() == [
        {"code": "de", "name": "German", "targets": []},
        {"code": "en", "name": "English", "targets": []},
        {"code": "ko", "name": "Korean", "targets": ["de", "en"]},
    ]


def test_a_reply_keeps_the_layout_and_has_confidence_and_flags(server, translator):
    lines = [f"- {SOURCES[0]}. {SOURCES[1]}.", "", f"{SOURCES[2]} 48,500"]
    wanted = translator.translate_in_detail(lines)
    reply = translate(server, "\r\n".join(lines))
    assert reply["translatedText"] == "\r\n".join(line.text for line in wanted)
    assert "".join(part["text"] for part in reply["parts"]) == reply["translatedText"]
    assert "number" in reply["flags"] and 0 < reply["confidence"] < 1
    assert reply["parts"][-1]["confidence"] == pytest.approx(wanted[-1].confidence, abs=0.02)


def test_lists_detection_alternatives_and_html(server, translator):
    reply = translate(server, [SOURCES[0], "", "42"], source="auto", target="en-GB", alternatives=9)
    best = translator.translate(SOURCES[:1])[0]
    assert reply["translatedText"] == [best, "", "42"]
    assert [found["language"] for found in reply["detectedLanguage"]] == ["ko"] * 3
    assert 0 < len(reply["alternatives"][0]) < 4 and best not in reply["alternatives"][0]
    html = '<style>\np {{ color: red }}\n</style>\n<p\n class="a">{}</p>'
    assert translate(server, html.format(SOURCES[0].replace(" ", "\n")), format="html")[
        "translatedText"
    ] == html.format(best)


def test_parameters_may_be_a_multipart_form_or_in_the_address(server, translator):
    given = {"q": SOURCES[0], **KO_EN}
    for how in ({"files": {key: (None, value) for key, value in given.items()}}, {"params": given}):
        assert [server.client.post("/translate", **how).json()["translatedText"]] == translator.translate(SOURCES[:1])


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (KO_EN, 400, "Invalid request: missing q parameter"),
        ({"q": "가", "source": "ko"}, 400, "missing target parameter"),
        ({"q": 5, **KO_EN}, 400, "q: Input should be a valid string"),
        ({"q": ["\ud83d"], **KO_EN}, 400, "Invalid request: q"),
        ({"q": "가", "source": "fr", "target": "en"}, 400, "fr is not supported"),
        ({"q": "a", "source": "en", "target": "ko"}, 400, "Korean (ko) is not available as a target language from Eng"),
        ({"q": "가", **KO_EN, "format": "pdf"}, 400, "'text' or 'html'"),
        ({"q": ["가" * 1500] * 2, **KO_EN}, 400, "request (3000) exceeds text limit (2000)"),
        ({"q": "가" * 100_000, **KO_EN}, 413, "Too Large"),
        (["q"], 400, "Invalid JSON"),
    ],
)
def test_a_bad_request_is_refused_with_the_reason(server, body, status, message):
    reply = server.client.post("/translate", content=json.dumps(body), headers={"Content-Type": "application/json"})
    assert reply.status_code == status and message in reply.text
    assert status == 413 or message in reply.json()["error"]


def test_without_a_key_other_sites_cannot_use_it(server):
    assert server.client.get("/languages", headers={"Host": "site.example"}).status_code == 400
    assert (
        "access-control-allow-origin" not in server.client.get("/", headers={"Origin": "http://site.example"}).headers
    )


def test_a_key_a_full_queue_and_a_signal(toy_checkpoint):
    long = {"q": [source for source, _ in toy_pairs(3000)], **KO_EN, "api_key": "열쇠"}
    with serving(toy_checkpoint, "--max-requests=1", key="열쇠") as server, ThreadPoolExecutor(1) as client:
        for route in ("/translate", "/detect"):
            statuses = [server.client.post(route, json=long | {"api_key": key}).status_code for key in (None, "other")]
            assert statuses == [400, 403]
        with new_page() as page:
            page.goto(server.url)
            page.get_by_label("Text").fill(SOURCES[0])
            expect(page.get_by_role("alert")).to_have_text("This server needs an API key")
            page.get_by_label("API key").fill("열쇠")
            page.keyboard.press("Tab")
            expect(page.get_by_role("region", name="Translation")).not_to_be_empty()
        answer = client.submit(server.client.post, "/translate", json=long)
        wait_until(lambda: server.client.get("/health").json() == {"status": "ok", "requests": 1}, server.process)
        refused = server.client.post("/translate", json=long | {"q": SOURCES[0]})
        assert refused.status_code == 429 and "Slowdown" in refused.json()["error"]
        server.process.terminate()
        assert len(answer.result().json()["translatedText"]) == 3000
        server.process.wait()
    assert server.log == ""


def test_it_refuses_to_start_open_to_others_on_a_taken_port_or_with_two_models_for_a_pair(graftmt, toy_checkpoint):
    no_key = {"status": 2, "env": {"GRAFTMT_API_KEY": ""}}
    assert "GRAFTMT_API_KEY" in graftmt("serve", toy_checkpoint, "--host=0.0.0.0", **no_key).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in graftmt("serve", toy_checkpoint, f"--port={taken.getsockname()[1]}", **no_key).stderr
    assert "a second model" in graftmt("serve", toy_checkpoint, f"{toy_checkpoint}/", "--port=0", **no_key).stderr


@pytest.mark.parametrize("width", [320, 1200])
def test_the_page_works_by_keyboard_marks_doubts_and_keeps_text_as_text(server, translator, width):
    lines, requests, errors = [f"{SOURCES[2]} 48,500", MARKUP, "https://example.org/" + "a" * 200], [], []
    wanted = translator.translate(lines)
    with new_page(width) as page:
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.goto(server.url)
        expect(page.get_by_label("Languages")).to_have_value('["ko","en"]')
        page.keyboard.insert_text("\n".join(lines))
        translation = page.get_by_role("region", name="Translation")
        expect(translation).to_have_text("\n".join(wanted))
        expect(page.locator("mark").first).to_have_text(wanted[0])
        expect(page.get_by_role("listitem").first).to_contain_text("the model lost or changed a number")
        for key in ("Tab", "Tab", "Enter"):
            page.keyboard.press(key)
        assert page.evaluate("getSelection().toString()") == "\n".join(wanted)
        assert page.locator("#injected, #translation b").count() == 0 and page.title() == "graftmt"
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert errors == [] and all(url.startswith(server.url) for url in requests)

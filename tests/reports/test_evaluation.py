from graftmt.reports.evaluation import write_evaluation_report
from graftmt.scoring.comparison import compare_systems
from graftmt.scoring.metrics import score_corpus
from tests.support.browser import MARKUP, open_page
from tests.support.outputs import KOREAN_OUTPUTS, KOREAN_REFERENCES, noisy_copies, sentences


def test_the_page_shows_scores_lengths_and_sentences_with_markup_as_text(tmp_path):
    references = [*sentences(99), MARKUP]
    sources = [*(f"{number}번째 문장" for number in range(99)), MARKUP]
    weak, strong = noisy_copies(references, 0.5), noisy_copies(references, 0.1)
    weak[7], weak[99] = "", f"{MARKUP} 가" * 30
    strong[7], strong[99] = "zzz", "<"
    name = '_$약한$ "모델" <img id="injected" src="x">'
    systems = compare_systems([(name, weak), ("strong", strong)], [references], "en", resamples=100)
    write_evaluation_report(
        tmp_path / "page.html", systems, [references], data_name=MARKUP, target_lang='en"><script>', sources=sources
    )

    with open_page(tmp_path / "page.html") as page:
        assert page.title() == page.inner_text("h1") == f"Evaluation on {MARKUP}"
        rows = page.locator("#scores tbody tr")
        assert rows.locator("th").all_inner_texts() == [name, "strong"]
        assert f"{systems[1].scores['bleu']:.2f} ± {systems[1].scores['bleu_ci']:.2f}" in rows.last.inner_text()
        assert "better, p = 0.010" in rows.last.inner_text()

        assert page.locator("figure svg").first.bounding_box()["height"] > 200
        assert page.locator("figcaption").first.locator("span").all_inner_texts() == [name, "strong"]
        page.click("summary")
        longest = int(page.inner_text("#by-length thead th:nth-child(2)").rpartition("–")[2])
        # The full stop is a token.
        short = [row for row in range(99) if len(references[row].split()) + 1 <= longest]
        bleu = score_corpus([strong[row] for row in short], [[references[row] for row in short]], "en")["bleu"]
        assert page.inner_text("#by-length tbody tr:last-child td") == f"{bleu:.2f}"

        worst = page.locator("#worst tbody")
        assert worst.first.locator("td[lang]").all_inner_texts() == ["7번째 문장", references[7], "empty", "zzz"]
        assert worst.first.locator("mark").all_inner_texts() == ["zzz"]
        assert worst.nth(1).locator("td[lang]").all_inner_texts() == [MARKUP, MARKUP, weak[99], "<"]
        assert page.locator("#differing tbody").count() == 10

        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_one_system_on_a_few_korean_lines_with_no_sources(tmp_path):
    references = [KOREAN_REFERENCES, KOREAN_REFERENCES[::-1]]
    systems = compare_systems([("요약", KOREAN_OUTPUTS)], references, "ko", ["rouge"], resamples=0)
    write_evaluation_report(tmp_path / "page.html", systems, references, data_name="ref.ko", target_lang="ko")
    with open_page(tmp_path / "page.html") as page:
        assert "ROUGE-L" in page.inner_text("#scores")
        assert "ko-mecab" in page.inner_text("main")
        assert page.locator("#differing, .source, figure").count() == 0
        assert page.locator("#worst tbody").first.locator(".reference").count() == 2

import json

from graftmt.config.loading import to_yaml
from graftmt.reports.run import write_run_report
from tests.support.browser import MARKUP, open_page


def test_the_page_shows_curves_scores_and_samples_with_markup_as_text(tmp_path):
    steps = range(100, 1001, 100)
    history = [{"step": step, "loss": 500 / step, "learning_rate": 1e-4} for step in steps]
    history += [{"step": step, "eval_loss": 2.0, "eval_bleu": step / 50, "eval_뉴스_bleu": 3.0} for step in steps]
    history.append({"step": 1000, "loss": float("nan")})
    scores = {"bleu": 20.126, "bleu_signature": "tok:13a", "length_ratio": 0.9, "loss": 2.0}
    results = {
        **{"train_seconds": 3725.2, "steps": 1000, "epochs": 2.0, "pairs_per_second": 55.5},
        **{"best_step": 800, "metric": "bleu", "best_score": 20.126},
        "data": {"read": 7225, "dropped": {"too_long": 3}},
        "scores": dict.fromkeys(("대화", "뉴스", "test"), scores),
        "source_check": {"loss": 2.82, "shuffled_loss": 2.89, "source_ignored": True},
    }
    samples = [
        {"step": step, "source": f"안녕\u2028{MARKUP}", "reference": MARKUP, "translation": f"{MARKUP} {step}"}
        for step in steps
    ]
    config = {"model": {"checkpoint": MARKUP}, "data": {"source_lang": "ko", "target_lang": "en"}}
    for name, text in {
        "results.json": json.dumps(results),
        "trainer_state.json": json.dumps({"log_history": history}),
        "samples.jsonl": "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in samples),
        "config.yaml": to_yaml(config),
    }.items():
        (tmp_path / name).write_text(text, encoding="utf-8")

    with open_page(write_run_report(tmp_path)) as page:
        assert page.inner_text("header p") == f"ko → en · {MARKUP}"
        assert page.locator(".card b").all_inner_texts() == ["20.13", "1,000", "2.00", "1:02:05", "55.5"]
        assert page.locator("#scores tbody th").all_inner_texts() == ["대화", "뉴스", "test"]
        assert "barely uses its source" in page.inner_text(".notice")
        figures = page.locator("figure").all()
        labels = ["Loss by Step", "BLEU by Step", "Learning rate by Step"]
        assert [figure.get_attribute("aria-label") for figure in figures] == labels
        assert figures[1].locator("figcaption span").all_inner_texts() == ["대화", "뉴스"]
        assert page.inner_text("#samples .reference td") == MARKUP
        shown = [f"{MARKUP} {step}" for step in (100, 400, 700, 800, 1000)]
        assert page.locator("#samples .output td").all_inner_texts() == shown
        assert page.locator("#samples .output th").nth(3).inner_text() == "Step 800, best"
        assert "7,225" in page.inner_text("#counts")

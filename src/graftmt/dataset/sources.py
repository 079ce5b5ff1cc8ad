"""The kinds of example that a run trains on."""

from graftmt.config.resolved import RunSettings
from graftmt.dataset.examples import ExampleSource, real_pairs
from graftmt.dataset.prepare import PreparedCorpus
from graftmt.dataset.synthetic.monolingual import denoising_examples, load_monolingual
from graftmt.dataset.synthetic.renumbering import renumbered_pairs
from graftmt.dataset.synthetic.stand_ins import pairs_with_spans, pairs_with_stand_ins
from graftmt.tokenization.pair import Tokenizers


def example_sources(
    settings: RunSettings, corpus: PreparedCorpus, tokenizers: Tokenizers, resumed: str | None = None
) -> list[ExampleSource]:
    """Real pairs first. A new kind goes last, so that a stored run goes on with the same examples."""
    real, train, held_out = real_pairs(corpus.train, corpus.weights), settings.train, list(corpus.held_out.values())
    texts = load_monolingual(settings.data, tokenizers, held_out, resumed)
    made_up = [
        renumbered_pairs(corpus.train, tokenizers, train.renumbered_per_pair, held_out),
        denoising_examples(texts, tokenizers, round(train.copies_per_pair * real.per_epoch)) if texts else None,
    ]
    if train.stand_ins_per_pair:
        made_up.append(pairs_with_spans(corpus.train, tokenizers, held_out))
        made_up.append(pairs_with_stand_ins(corpus.train, tokenizers, train.stand_ins_per_pair, held_out))
    return [real, *filter(None, made_up), *corpus.synthetic]

"""Who shares a batch, and who waits for whom."""

import asyncio

import pytest

from graftmt import Translator
from graftmt.server.batcher import Batcher, QueueFull
from graftmt.text.layout import Sentence
from tests.support.toy import toy_pairs

SOURCES = list(dict.fromkeys(source for source, _ in toy_pairs(1500)))
SENTENCES = [Sentence(source, ()) for source in SOURCES]


@pytest.fixture
def batches():
    return []


@pytest.fixture
def batcher(toy_checkpoint, batches):
    translator = Translator.load(toy_checkpoint, device="cpu")
    translate = translator.translate_sentences

    def watched(sentences, **options):
        batches.append([sentence.text for sentence in sentences])
        if "fault" in batches[-1]:
            raise RuntimeError
        return translate(sentences, **options)

    translator.translate_sentences = watched
    return Batcher(translator, max_requests=32)


def run(batcher, clients):
    async def main():
        worker = asyncio.create_task(batcher.run())
        try:
            return await clients()
        finally:
            worker.cancel()

    return asyncio.run(main())


def test_requests_share_a_batch_up_to_the_queues_limit(batcher, batches):
    def clients():
        return asyncio.gather(*(batcher.translate([each], 0) for each in SENTENCES[:33]), return_exceptions=True)

    *answers, refused = run(batcher, clients)
    assert batches == [SOURCES[:32]] and isinstance(refused, QueueFull)
    assert [line.text for (line,) in answers] == batcher.translator.translate(SOURCES[:32])


def test_a_short_request_overtakes_a_long_one_which_stops_when_it_is_dropped(batcher, batches):
    async def clients():
        long = asyncio.create_task(batcher.translate(SENTENCES[1:], 0))
        while not batches:
            await asyncio.sleep(0.001)
        await batcher.translate(SENTENCES[:1], 0)
        assert long.cancel()
        await batcher.translate(SENTENCES[:1], 0)

    run(batcher, clients)
    assert sum(map(len, batches)) < len(SENTENCES) / 2 and batcher.open_requests == 0


def test_a_long_request_comes_back_in_order(batcher, batches):
    lines = run(batcher, lambda: batcher.translate(SENTENCES[:200], 0))
    assert len(batches) > 2
    assert [line.text for line in lines] == batcher.translator.translate(SOURCES[:200])


def test_a_fault_costs_only_the_request_that_causes_it(batcher):
    def clients():
        requests = (batcher.translate([each], 0) for each in (SENTENCES[0], Sentence("fault", ())))
        return asyncio.gather(*requests, return_exceptions=True)

    (line,), fault = run(batcher, clients)
    assert line.text and isinstance(fault, RuntimeError)

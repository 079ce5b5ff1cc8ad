"""One model's queue, in which concurrent requests share batches."""

import asyncio
from collections import deque
from collections.abc import Sequence

from graftmt.decoding.results import Line
from graftmt.decoding.translator import Translator
from graftmt.text.layout import Sentence

# What one request may put into a batch, so that a short request never waits for all of a long one.
_SHARE_CHARS = 600
_BATCH_SENTENCES = 128
# Clients that were answered together come back together, and are worth this short a wait.
_LINGER_SECONDS = 0.03


class QueueFull(Exception):
    pass


class _Request:
    def __init__(self, sentences: Sequence[Sentence], alternatives: int) -> None:
        self.sentences, self.alternatives = sentences, alternatives
        # Sentences of a like length waste the least on padding.
        self.waiting = deque(sorted(range(len(sentences)), key=lambda index: len(sentences[index].text)))
        self.found: dict[int, Line] = {}
        self.answer: asyncio.Future[list[Line]] = asyncio.get_running_loop().create_future()

    def take_share(self) -> list[int]:
        taken, chars = [], 0
        while self.waiting and chars < _SHARE_CHARS:
            taken.append(self.waiting.popleft())
            chars += len(self.sentences[taken[-1]].text)
        return taken

    def receive(self, index: int, line: Line) -> None:
        self.found[index] = line
        if len(self.found) == len(self.sentences) and not self.answer.done():
            self.answer.set_result([self.found[index] for index in range(len(self.sentences))])


class Batcher:
    def __init__(self, translator: Translator, max_requests: int) -> None:
        self.translator, self._max_requests = translator, max_requests
        self._turns: asyncio.Queue[_Request] = asyncio.Queue()
        self.open_requests = 0

    async def translate(self, sentences: Sequence[Sentence], alternatives: int) -> list[Line]:
        """If the caller is cancelled, the sentences that are still waiting are dropped."""
        if not sentences:
            return []
        if self.open_requests >= self._max_requests:
            raise QueueFull(f"{self._max_requests:,} requests are waiting already")
        self._turns.put_nowait(request := _Request(sentences, alternatives))
        self.open_requests += 1
        try:
            return await request.answer
        finally:
            self.open_requests -= 1

    async def run(self) -> None:
        while True:
            await self._translate(await self._next_batch())

    async def _next_batch(self) -> list[tuple[_Request, int]]:
        requests = [await self._turns.get()]
        await asyncio.sleep(_LINGER_SECONDS)
        batch: list[tuple[_Request, int]] = []
        for request in requests:
            if not request.answer.done():
                batch += [(request, index) for index in request.take_share()]
            if len(batch) < _BATCH_SENTENCES and not self._turns.empty():
                requests.append(self._turns.get_nowait())
        for request in requests:
            if request.waiting and not request.answer.done():
                self._turns.put_nowait(request)
        return batch

    async def _translate(self, batch: list[tuple[_Request, int]]) -> None:
        requests = {request for request, _ in batch}
        sentences = [request.sentences[index] for request, index in batch]
        most = max((request.alternatives for request in requests), default=0)
        try:
            lines = await asyncio.to_thread(self.translator.translate_sentences, sentences, alternatives=most)
        except Exception as error:
            for request in requests:
                if len(requests) > 1:
                    # Only the request that causes the fault should fail.
                    await self._translate([entry for entry in batch if entry[0] is request])
                elif not request.answer.done():
                    request.answer.set_exception(error)
        else:
            for (request, index), line in zip(batch, lines, strict=True):
                request.receive(index, line)

"""Times what a server does for some items, a request at a time."""

import time
from collections.abc import Callable, Mapping, Sequence

from miscall.backends.self_check import without_output
from miscall.backends.server.backend import ServerBackend
from miscall.backends.server.client import Client
from miscall.backends.server.sampling import ServerSampler
from miscall.chat.request import Generation, Request
from miscall.params.extract import ExtractParams
from miscall.params.extras import SampleSpec


class ServerStopwatch:
    """Every figure is in seconds for all the requests."""

    def __init__(
        self,
        client: Client,
        model: str,
        params: ExtractParams,
        requests: Sequence[Request],
        outputs: Mapping[str, Generation],
    ) -> None:
        self._server, self._outputs = (client, model, params), outputs
        self._requests, self.items = [without_output(request) for request in requests], len(requests)

    def _seconds(self, work: Callable[[Request], object]) -> float:
        start = time.perf_counter()
        for request in self._requests:
            work(request)
        return time.perf_counter() - start

    def generation(self) -> float:
        return self._seconds(ServerBackend(*self._server).run)

    def features(self, reads: Sequence[set[str]]) -> list[float]:
        """Log-probabilities come with the reply, so their time is part of `generation`."""
        return [0] * len(reads)

    def extra_passes(self, spec: SampleSpec) -> tuple[float, float]:
        sampler = ServerSampler(*self._server, spec, self._outputs)
        return self._seconds(sampler.draw), self._seconds(sampler.ask)

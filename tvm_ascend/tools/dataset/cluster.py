"""Spreads samples over the servers of TVM's RPC tracker."""

import collections
import contextlib
import functools
import queue
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from op_strategies.base.errors import AscendError, owning_faults, reworded
from op_strategies.prototype.blame import at
from tvm_ascend.model import Model
from tvm_ascend.relay.graph_executor import GraphModule
from tvm_ascend.runtime.dispatch import MAX_VARIANTS
from tvm_ascend.tools.dataset.job import Sample
from tvm_ascend.tools.dataset.rpc_link import Address, Link
from tvm_ascend.tools.dataset.tracker import Servers, Tracker
from tvm_ascend.tools.inputs.tensor_files import write_arrays

PATIENCE_SECONDS = 30
_MIN_TRACKER_SECONDS = 5
_PATIENCE_IN_LINE = 3  # times as much, as the servers may be at work for others
_POLL_SECONDS = 0.25
_LEAVING_SECONDS = 3
_MAX_FAILURES_IN_A_ROW = 10


@dataclass(frozen=True)
class Cluster:
    host: str
    port: int
    key: str
    patience: float = PATIENCE_SECONDS  # for one that is silent, and while there is no server

    def __str__(self) -> str:
        return f"the tracker at {self.host}:{self.port}"

    def servers(self) -> tuple[int, int]:
        """How many have the key, and how many of those are free."""
        try:
            with contextlib.closing(self.connect()) as tracker:
                addresses, free = tracker.servers(self.key)
        except OSError as error:
            raise AscendError(f"Cannot reach {self}: {error}.") from None
        return len(addresses), free

    def connect(self) -> Tracker:
        return Tracker((self.host, self.port), max(self.patience, _MIN_TRACKER_SECONDS))


def run_on_cluster(
    model: Model, samples: Sequence[Sample], cluster: Cluster, on_done: Callable[[], None]
) -> None:
    """Each server needs tvm-ascend, and this machine's architecture."""
    cluster.servers()
    for batch in _compiled_batches(model, samples):
        with tempfile.TemporaryDirectory(prefix="tvm-ascend-") as folder:
            library = Path(folder, "model.so")
            model.save(library)
            for sample, outputs in _Dispatcher(model, library, cluster, batch).results():
                write_arrays(sample.result, outputs)
                on_done()


def _compiled_batches(model: Model, samples: Sequence[Sample]) -> Iterator[list[Sample]]:
    """As many samples at a time as one saved model has variants for."""
    alike: dict[tuple[object, ...], list[Sample]] = collections.defaultdict(list)
    for sample in samples:
        given = zip(model.inputs, sample.read(model).values(), strict=True)
        alike[tuple((a.shape, s.decides_shape and a.tobytes()) for s, a in given)].append(sample)
    groups = list(alike.values())
    for start in range(0, len(groups), MAX_VARIANTS):
        batch = groups[start : start + MAX_VARIANTS]
        for first, *_ in batch:
            inputs = first.read(model)
            with at(str(first.source)):
                model.compile_for(inputs)
        yield [sample for group in batch for sample in group]


_Result = tuple[Sample, dict[str, np.ndarray]]


@dataclass(frozen=True)
class _RemoteExecutor:
    """For a GraphModule: the server's module, whose `run` may take any time."""

    module: Any
    call: Callable[..., Any]
    kind: str = "rpc"

    def __getitem__(self, name: str) -> Any:
        is_long = name == "run"
        return functools.partial(self.call, self.module, name) if is_long else self.module[name]


class _Dispatcher:
    """One thread for each server. A sample is in line until it is done, whoever is working on it.

    So when all have been handed out, idle servers repeat those of a server that died or hangs.
    """

    def __init__(
        self, model: Model, library: Path, cluster: Cluster, samples: Sequence[Sample]
    ) -> None:
        self._model, self._library, self._cluster = model, library, cluster
        self._line = collections.OrderedDict.fromkeys(samples)
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._events: queue.SimpleQueue[_Result | Exception] = queue.SimpleQueue()
        self._requests: set[Tracker] = set()
        self._workers: set[threading.Thread] = set()  # those that have a server
        self._links: weakref.WeakSet[Link] = weakref.WeakSet()
        self._silent: set[Address] = set()
        self._known: Servers | OSError | None = None  # the tracker's last word

    def results(self) -> Iterator[_Result]:
        failures, last_served = 0, time.monotonic()
        self._in_thread(self._recruit)
        try:
            while self._line or not self._events.empty():
                try:
                    event = self._events.get(timeout=_POLL_SECONDS)
                except queue.Empty:
                    if self._workers:
                        last_served = time.monotonic()
                    elif self._line:
                        self._require_hope(time.monotonic() - last_served)
                    continue
                if not isinstance(event, Exception):
                    failures = 0
                    yield event
                    last_served = time.monotonic()
                elif not isinstance(event, ConnectionError):
                    raise event
                elif (failures := failures + 1) >= _MAX_FAILURES_IN_A_ROW:
                    *_, last = str(event).strip().splitlines() or [type(event).__name__]
                    raise AscendError(
                        f"The servers of {self._cluster} failed {failures} times in a row. Is "
                        f"tvm-ascend installed on them? The last failure: {last}"
                    )
        finally:
            self._leave()

    def _require_hope(self, idle_seconds: float) -> None:
        """Raise if waiting for a server is of no more use."""
        known, cluster, patience = self._known, self._cluster, self._cluster.patience
        if known is None:
            return
        if isinstance(known, OSError):
            problem = f"Cannot reach {cluster}: {known}. Start it"
        elif not known.addresses:
            problem = f"No server has the key {cluster.key!r} on {cluster}. Start one"
        elif known.addresses <= self._silent and not known.free:
            host, port = min(known.addresses)
            problem = (
                f"The server at {host}:{port} has not answered for {patience:g} seconds, and "
                f"{cluster} has no other that does. Start one"
            )
            patience = min(patience, _LEAVING_SECONDS)  # one that lives is back by then
        else:
            patience *= _PATIENCE_IN_LINE
            problem = (
                f"No server of {cluster} has come free in {patience:g} seconds: they are frozen, "
                "or at work for others. Start one or raise --patience"
            )
        if idle_seconds > patience:
            raise AscendError(f"{problem}, and run the same command again to go on.")

    def _leave(self) -> None:
        """Sessions get time to end, since one that is cut off can take TVM's server down."""
        with self._lock:
            self._stop.set()
            self._line.clear()
            for tracker in self._requests:
                tracker.close()
            workers = list(self._workers)
        deadline = time.monotonic() + _LEAVING_SECONDS
        for worker in workers:
            worker.join(max(deadline - time.monotonic(), 0))
        with self._lock:
            for link in self._links:
                link.cut()
        for worker in workers:  # one that woke up inside TVM while Python exits would abort it
            worker.join(_LEAVING_SECONDS)

    def _in_thread(self, work: Callable[..., None], *arguments: Any) -> None:
        def guarded() -> None:
            try:
                with owning_faults("Running on a cluster"):
                    work(*arguments)
            except Exception as error:
                self._events.put(error)

        threading.Thread(target=guarded, daemon=True).start()

    def _recruit(self) -> None:
        """The servers that are at work go on without the tracker."""
        while not self._stop.is_set():
            try:
                with contextlib.closing(self._cluster.connect()) as tracker:
                    while not self._stop.is_set():
                        self._known = known = tracker.servers(self._cluster.key)
                        # One request always waits, so that others do not starve us.
                        wanted = max(known.free, min(len(known.addresses), 1))
                        for _ in range(wanted - len(self._requests)):
                            self._request()
                        self._stop.wait(_POLL_SECONDS)
            except OSError as error:
                self._known = error
                self._stop.wait(_POLL_SECONDS)

    def _request(self) -> None:
        tracker = self._cluster.connect()
        with self._lock:
            if self._stop.is_set():
                return tracker.close()
            self._requests.add(tracker)
        self._in_thread(self._serve, tracker)

    def _serve(self, tracker: Tracker) -> None:
        me = threading.current_thread()
        try:
            address, key = tracker.request(self._cluster.key)
            with self._lock:
                self._workers.add(me)
                self._silent.discard(address)
        except OSError:  # the job has ended, or `_recruit` finds the tracker gone
            return
        finally:
            with self._lock:
                self._requests.remove(tracker)
                tracker.close()
        try:
            with contextlib.closing(Link(address, self._cluster.patience, self._stop)) as link:
                with self._lock:
                    self._links.add(link)
                failure = self._attempt(link, key)
            if link.fell_silent:
                self._silent.add(address)
            elif failure is not None:
                self._events.put(failure)
        finally:
            with self._lock:
                self._workers.remove(me)

    def _attempt(self, link: Link, key: str) -> Exception | None:
        """A failure is a new error, as the frames of the one raised would keep the session open."""
        try:
            self._work(link, key)
        except AscendError as error:  # a fault of the model would recur on every server
            return reworded(error, str(error))
        except (OSError, RuntimeError) as error:  # as TVM reports all that befalls a session
            return ConnectionError(str(error))
        return None

    def _work(self, link: Link, key: str) -> None:
        session = link.open(key)
        if not self._line:
            return
        call = functools.partial(link.call, session)
        session.upload(bytearray(self._library.read_bytes()), self._library.name)
        library = call(None, "tvm.rpc.server.load_module", self._library.name)
        executor = GraphModule(_RemoteExecutor(library["default"](session.cpu()), call))
        while sample := self._next():
            for name, array in sample.read(self._model).items():
                executor.set_input(name, array)
            with at(str(sample.source)):
                executor.run()
            names = enumerate(self._model.output_names)
            self._finish(sample, {name: executor.get_output(i).numpy() for i, name in names})

    def _next(self) -> Sample | None:
        with self._lock:
            if sample := next(iter(self._line), None):
                self._line.move_to_end(sample)
            return sample

    def _finish(self, sample: Sample, outputs: dict[str, np.ndarray]) -> None:
        with self._lock:
            if sample in self._line:
                self._events.put((sample, outputs))
                del self._line[sample]

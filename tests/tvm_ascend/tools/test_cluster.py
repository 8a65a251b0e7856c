"""Real trackers and servers, all on loopback."""

import contextlib
import secrets
import signal
import socket
import threading
import time

import numpy as np
import psutil
import pytest
from tvm import rpc
from tvm.rpc.tracker import Tracker

import tvm_ascend
from tests.small_models import assert_matches, lookup, mixed, normal
from tvm_ascend import AscendError, InternalError
from tvm_ascend.tools.dataset.cluster import Cluster, run_on_cluster
from tvm_ascend.tools.dataset.job import Sample, open_job
from tvm_ascend.tools.dataset.rpc_link import Link

LOOPBACK = "127.0.0.1"
# With TVM's reuse_addr, two runs of these tests can bind one port, and one then fails to listen.
OWN_PORT = {"port": 29190, "port_end": 29990, "reuse_addr": False, "silent": True}
KEY = secrets.token_hex(8)  # a server that another run has left behind joins any tracker it finds


@pytest.fixture(scope="module")
def tracker():
    tracker = Tracker(LOOPBACK, **OWN_PORT)
    yield tracker
    tracker.terminate()


@contextlib.contextmanager
def serving(tracker):
    server = rpc.Server(LOOPBACK, tracker_addr=(LOOPBACK, tracker.port), key=KEY, **OWN_PORT)
    try:
        yield server
    finally:
        server.terminate()


@pytest.fixture(scope="module")
def server(tracker):
    with serving(tracker) as server:
        yield server


@pytest.fixture(autouse=True)
def never_hangs():
    earlier = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("The job did not end."))
    signal.alarm(240)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, earlier)


@pytest.fixture(scope="module")
def model():
    return tvm_ascend.compile(mixed("batch"))


def ready(tracker, servers=1, **options):
    """The cluster, once that many servers are free."""
    while Cluster(LOOPBACK, tracker.port, KEY).servers() != (servers, servers):
        time.sleep(0.05)
    return Cluster(LOOPBACK, tracker.port, KEY, **options)


@contextlib.contextmanager
def frozen(service):
    top = psutil.Process(service.proc._proc.pid)
    processes = [top, *top.children(recursive=True)]
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            process.resume()


def job_of(folder, samples):
    for number, inputs in enumerate(samples):
        np.savez(folder / f"{number:03}.npz", **inputs)
    return open_job(folder, folder / "out", {})


def samples_of(count):
    return [{"x": normal(2 + seed % 2, 32, seed=seed)} for seed in range(count)]


def assert_done(job, samples):
    for sample, inputs in zip(job, samples, strict=True):
        assert_matches(dict(np.load(sample.result)), mixed("batch"), inputs)


def test_a_fault_of_the_model_names_the_file_and_the_node(tracker, server, tmp_path):
    job = job_of(tmp_path, [{"ids": np.array([0, 1, 99])}])
    with pytest.raises(AscendError, match=r"000\.npz: Node 'embed'"):
        run_on_cluster(tvm_ascend.compile(lookup()), job, ready(tracker), lambda: None)


def test_our_own_fault_is_not_put_down_to_the_servers(
    tracker, server, model, tmp_path, monkeypatch
):
    monkeypatch.setattr(Link, "call", lambda *_: [][0])
    with pytest.raises(InternalError, match="IndexError"):
        run_on_cluster(model, job_of(tmp_path, samples_of(1)), ready(tracker), lambda: None)


def test_a_key_that_no_server_has_is_reported(tracker, model, tmp_path, monkeypatch):
    monkeypatch.setattr("tvm_ascend.tools.dataset.cluster._MIN_TRACKER_SECONDS", 60)
    cluster = Cluster(LOOPBACK, tracker.port, "gpu", patience=0.1)
    with pytest.raises(AscendError, match="No server has the key 'gpu'"):
        run_on_cluster(model, job_of(tmp_path, samples_of(1)), cluster, lambda: None)


def test_a_server_that_dies_costs_no_results(tracker, server, model, tmp_path):
    job, done = job_of(tmp_path, samples := samples_of(30)), []

    def on_done():
        done.append(True)
        if len(done) == 3:
            other.terminate()

    with serving(tracker) as other:
        run_on_cluster(model, job, ready(tracker, 2), on_done)
    assert len(done) == len(samples)
    assert_done(job, samples)


def test_a_job_at_work_outlasts_a_frozen_tracker(tracker, server, model, tmp_path):
    job = job_of(tmp_path, samples := samples_of(8))
    with contextlib.ExitStack() as thaw:
        run_on_cluster(model, job, ready(tracker), lambda: thaw.enter_context(frozen(tracker)))
    assert_done(job, samples)


def test_a_call_may_take_longer_than_the_patience(tracker, server):
    with contextlib.closing(ready(tracker).connect()) as line:
        address, key = line.request(KEY)
    with contextlib.closing(Link(address, 3, threading.Event())) as link:
        session = link.open(key)
        assert link.call(session, None, "testing.run_check_signal", 4) is None
        del session
    assert not link.fell_silent


def test_a_job_whose_only_server_freezes_ends(tracker, server, model, tmp_path, monkeypatch):
    """It is the last test of this server, which may not survive the session that is cut off."""
    job, read = job_of(tmp_path, samples_of(2)), Sample.read

    def read_and_freeze(sample, model):
        if threading.current_thread() is not threading.main_thread():
            thaw.enter_context(frozen(server))
        return read(sample, model)

    monkeypatch.setattr(Sample, "read", read_and_freeze)
    with contextlib.ExitStack() as thaw:
        with pytest.raises(AscendError, match=f"{server.port} has not answered for 1 seconds"):
            run_on_cluster(model, job, ready(tracker, patience=1), lambda: None)
        again = Cluster(LOOPBACK, tracker.port, KEY, patience=0.1)
        with pytest.raises(AscendError, match="frozen, or at work for others"):
            run_on_cluster(model, job, again, lambda: None)


def test_a_server_that_never_greets_falls_silent():
    with socket.create_server((LOOPBACK, 0)) as mute:
        link = Link(mute.getsockname(), 0.3, threading.Event())
        with contextlib.closing(link), pytest.raises(RuntimeError):
            link.open(KEY)
    assert link.fell_silent


@pytest.mark.parametrize("listens", [False, True])
def test_a_tracker_that_is_not_there_or_is_frozen_is_reported(listens, monkeypatch):
    monkeypatch.setattr("tvm_ascend.tools.dataset.cluster._MIN_TRACKER_SECONDS", 0)
    with socket.socket() as reserved:
        reserved.bind((LOOPBACK, 0))
        if listens:
            reserved.listen()
        with pytest.raises(AscendError, match="Cannot reach the tracker"):
            Cluster(*reserved.getsockname(), KEY, patience=0.1).servers()

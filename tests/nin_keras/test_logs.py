import logging
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from nin_keras.logs import collecting_warnings, get_logger
from nin_keras.threads import parallel_map

log = get_logger("nin_keras.anywhere")


def test_threads_keep_their_warnings_apart():
    together = Barrier(2)

    def run(name):
        with collecting_warnings() as warnings:
            together.wait()
            log.warning("Of %s.", name)
            together.wait()
        return warnings.messages

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, "ab")) == [["Of a."], ["Of b."]]


def test_a_run_gets_the_warnings_of_its_own_workers():
    with collecting_warnings() as warnings:
        list(parallel_map(log.warning, ["100% of one."]))
    assert warnings.messages == ["100% of one."]


def test_a_quiet_logger_prints_nothing_and_loses_nothing(caplog):
    with caplog.at_level(logging.ERROR, "nin_keras"), collecting_warnings() as warnings:
        log.warning("Kept.")
    assert (warnings.messages, caplog.messages) == (["Kept."], [])

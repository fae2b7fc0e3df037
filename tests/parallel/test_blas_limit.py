"""BLAS's limit is the whole process's, so every thread must leave it as it was."""

from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info

from workbench.parallel.threads import one_blas_thread


def limits():
    return [x["num_threads"] for x in threadpool_info() if x["internal_api"] == "openblas"]


def test_the_last_to_end_restores_it_whichever_thread_began():
    before, first = limits(), one_blas_thread()
    with ThreadPoolExecutor(1) as other:
        other.submit(first.__enter__).result()
        with one_blas_thread():
            other.submit(first.__exit__, None, None, None).result()
            assert set(limits()) <= {1}
        assert limits() == before

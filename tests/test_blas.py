import numpy  # noqa: F401  It loads BLAS.
from threadpoolctl import threadpool_limits

from cytepool import blas
from cytepool.blas import serial_blas


def blas_threads():
    return {library["num_threads"] for library in blas._controller().select(user_api="blas").info()}


def test_the_limit_holds_until_the_outermost_use_ends():
    with threadpool_limits(2, user_api="blas"):
        before = blas_threads()
        with serial_blas():
            with serial_blas():
                assert blas_threads() <= {1}
            assert blas_threads() <= {1}
        assert blas_threads() == before

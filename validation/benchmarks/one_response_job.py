"""Time one job on one response in Python, warm, and print its seconds. It imports only the package that runs.

python one_response_job.py PACKAGE FILE FORMULA JOB REPEATS CLOCK
"""

import resource
import signal
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial

import pandas as pd

_MOST_SECONDS, _MOST_BYTES = 120, 8 * 10**9


def _cytepool(formula: str, data: pd.DataFrame, job: str) -> Callable[[], object]:
    import cytepool

    fit = partial(cytepool.lmer, formula, data, n_threads=1)
    model = fit()
    jobs: dict[str, Callable[[], object]] = {
        "fit": fit,
        "coefficients": lambda: fit().coefficients,
        "boot": partial(model.confint, method="boot", nsim=1000, seed=0),
        "profile": lambda: fit().confint(method="profile"),
    }
    return jobs[job]


def _lme_python(formula: str, data: pd.DataFrame, job: str) -> Callable[[], object]:
    import lme_python
    import polars

    table = polars.DataFrame(data.to_dict("list"))
    fit = partial(lme_python.lmer, formula, table)
    return (lambda: fit().with_satterthwaite(table)) if job == "coefficients" else fit


def _mixedlm(formula: str, data: pd.DataFrame, job: str) -> Callable[[], object]:
    import mixedlm

    fit = partial(mixedlm.lmer, formula, data)
    return (lambda: mixedlm.satterthwaite_df(fit())) if job == "coefficients" else fit


def main(package: str, file: str, formula: str, name: str, repeats: str, clock: str) -> None:
    warnings.simplefilter("ignore")
    signal.alarm(_MOST_SECONDS)
    resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES,) * 2)
    prepare = {"cytepool": _cytepool, "lme_python": _lme_python, "mixedlm": _mixedlm}[package]
    job, times = prepare(formula, pd.read_csv(file), name), []
    now = time.process_time if clock == "cpu" else time.perf_counter
    for _ in range(int(repeats)):
        start = now()
        job()
        times.append(now() - start)
    print(min(times))


if __name__ == "__main__":
    main(*sys.argv[1:])

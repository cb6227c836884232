"""The other libraries, each set up as its authors advise. A rating model is returned as a function of held-out rows."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

import cmfrec
import myfm
import numpy as np
import pandas as pd
import surprise
from implicit.cpu.als import AlternatingLeastSquares
from numpy.typing import NDArray
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.data import matrix
from benchmarks.report import timed
from penchant_models.data import Dataset, Ratings

Predictor = Callable[[Ratings], NDArray[Any]]
CORES = len(os.sched_getaffinity(0))


class Fit(NamedTuple):
    rmse: float
    seconds: float


def rmse(predicted: NDArray[Any], held: Ratings, data: Dataset) -> float:
    return float(np.sqrt(np.mean((np.clip(predicted, *data.scale) - held.values) ** 2)))


def surprise_svd(data: Dataset, **settings: float) -> Predictor:
    rows = data.ratings
    frame = pd.DataFrame({"user": rows.users(), "item": rows.items, "rating": rows.values})
    trainset = surprise.Dataset.load_from_df(frame, surprise.Reader(rating_scale=data.scale)).build_full_trainset()
    model = surprise.SVD(random_state=0, **settings).fit(trainset)
    return lambda held: np.array([model.predict(*pair).est for pair in zip(held.users(), held.items, strict=True)])


def myfm_gibbs(data: Dataset, rank: int = 32, sweeps: int = 200) -> Predictor:
    """With the implicit features of both sides, in relation blocks."""
    rated = matrix(data)

    def side(rows: sparse.csr_matrix) -> sparse.csr_matrix:
        weights = sparse.diags(np.maximum(rows.getnnz(axis=1), 1) ** -0.5)
        return sparse.hstack([sparse.eye(rows.shape[0]), weights @ rows]).tocsr().astype(np.float64)

    users, items = side(rated), side(rated.T.tocsr())

    def blocks(rows: Ratings) -> list[Any]:
        return [myfm.RelationBlock(rows.users().tolist(), users), myfm.RelationBlock(rows.items.tolist(), items)]

    model = myfm.MyFMRegressor(rank=rank, random_seed=0)
    groups = [*rated.shape, *rated.shape[::-1]]
    targets = data.ratings.values.astype(np.float64)
    model.fit(
        None, targets, blocks(data.ratings), n_iter=sweeps, group_shapes=groups, callback=lambda *_: (False, None)
    )
    return lambda held: model.predict(None, blocks(held), n_workers=CORES)


def measure(fit: Callable[[], Predictor], held: Ratings, data: Dataset) -> Fit:
    seconds, predict = timed(fit)
    return Fit(rmse(predict(held), held, data), seconds)


def cmfrec_als(data: Dataset, penalty: float) -> Predictor:
    rows = data.ratings
    values = sparse.coo_matrix((rows.values, (rows.users(), rows.items)), (rows.n_users, len(data.items)))
    model = cmfrec.CMF(
        k=32,
        lambda_=penalty,
        scale_lam=True,
        niter=15,
        use_cg=True,
        finalize_chol=False,
        use_float=True,
        precompute_for_predictions=False,
        nthreads=CORES,
    )
    with threadpool_limits(1, "blas"):
        model.fit(values)
    return lambda held: model.predict(held.users(), held.items)


def implicit_als(rated: sparse.csr_matrix, factors: int = 64, **settings: float) -> Any:
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(factors=factors, random_state=0, **settings)
        model.fit(rated, show_progress=False)
    return model

"""A polars or pyarrow frame gives the result of the pandas frame with the same cells."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pymc as pm
import pytest

import workbench as wb
import workbench_models as wm

pl = pytest.importorskip("polars")
QUICK = {"seed": 1, "sampler": "laplace", "draws": 100, "progress": False}
RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": RNG.normal(size=40), "y": RNG.normal(size=40), "g": ["b", "a"] * 20})


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table])
@pytest.mark.parametrize("gaps", [False, True])
def test_fitting_and_saving(convert, gaps, tmp_path):
    rows = ROWS.assign(x=ROWS.x.mask(gaps & (ROWS.index == 3)))
    kinds = set()

    def own(data):
        kinds.add(type(data))
        with pm.Model() as model:
            mean = pm.Normal("b") * pm.Data("x", data["x"].to_numpy())
            pm.Normal("y", mean, observed=data["y"].to_numpy())
        return model

    models = {"own": own, "formula": wm.linear("y ~ x + g")}
    wb.fit(models, convert(rows), missing="drop", **QUICK).save(tmp_path / "s.nc")
    loaded = wb.load(tmp_path / "s.nc", models={"own": own}, data=convert(rows))
    assert kinds == {type(convert(rows))}
    for name, fit in wb.fit(models, rows, missing="drop", **QUICK).items():
        pd.testing.assert_frame_equal(loaded[name].table, fit.table)

"""Read R's .rds and .rda files: a matrix, a data.frame, or one of Bioconductor's containers of a study."""

import re
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import scipy

from cytepool import limits
from cytepool.errors import InputError, LimitError, listing
from cytepool.files.expression import Expression
from cytepool.files.labels import position_of
from cytepool.files.r_values import data_frame, dimnames, read_object, reals, slot
from cytepool.files.records import CHOOSE_SHEET

_SUPPORTED = "a matrix, a data.frame, a DGEList, an EList, a SummarizedExperiment or an ExpressionSet"
_OFFSETS = ("offset", "offset.prior")
_ADJUSTMENTS = re.compile(r"offset.*|normalizationFactors|avgTxLength|length|weights")
"""The assays that R's packages would apply to the counts."""


def _load(path: Path, name: str | None, is_wanted: Any) -> Any:
    """The object of an .rds file, or the one that is named or wanted among those of an .rda file."""
    is_rds = ".rds" in map(str.lower, path.suffixes)
    try:
        content = read_object(path, ".rds" if is_rds else ".rda")
    except (InputError, MemoryError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:
        raise InputError(f"it is damaged, or only R can read it. Use saveRDS() on {_SUPPORTED}") from error
    if is_rds:  # GEOquery's getGEO returns a list of one study.
        parts = list(content.values()) if isinstance(content, dict) else content
        is_wrapped = isinstance(parts, list) and len(parts) == 1 and isinstance(parts[0], SimpleNamespace)
        return parts[0] if is_wrapped else content
    if name is not None:
        return list(content.values())[position_of(name, list(content), "object")]
    names = [name for name in content if is_wanted(content[name])]
    if len(names) > 1:
        raise InputError(f"it holds {listing(names)}. {CHOOSE_SHEET}")
    return content[names[0]] if names else None


def _is_matrix(content: Any) -> bool:
    return getattr(content, "ndim", 0) == 2 or slot(content, "p") is not None


def _own_samples(content: Any) -> Any:
    """The data.frame that an object is, or that describes its samples."""
    if isinstance(content, Mapping):
        return content.get("samples", content.get("targets"))
    found = (content, slot(content, "colData"), slot(content, "phenoData", "data"))
    return next((table for table in map(data_frame, found) if table is not None), None)


def read_r_samples(path: Path, name: str | None) -> pd.DataFrame:
    """The data.frame in a file, or the sample table of its study."""
    table = _own_samples(_load(path, name, lambda content: _own_samples(content) is not None))
    if not isinstance(table, pd.DataFrame):
        raise InputError("it holds no data.frame of samples")
    return table


def read_r_data(path: Path, name: str | None = None, layer: str | None = None) -> pd.DataFrame | Expression:
    """The table in a file, or all the parts of its study."""
    content = _load(path, name, lambda content: _is_matrix(content) or _own_samples(content) is not None)
    if slot(content, "assays") is not None or slot(content, "assayData") is not None:
        return _from_assays(content, layer)
    if layer is not None:
        raise InputError("layer= (--layer) chooses an assay of a SummarizedExperiment, but this is not one")
    if isinstance(content, Mapping) and ("counts" in content or "E" in content):
        return _from_list(content)
    frame = data_frame(content)
    return _matrix(content) if frame is None else frame


def _matrix(content: Any, rows: Any = None, columns: Any = None) -> pd.DataFrame:
    """A matrix under the names given, or else its own."""
    if isinstance(content, pd.DataFrame):
        values, own = content.to_numpy(np.float64, na_value=np.nan), list(content.axes)
    elif slot(content, "p") is not None:
        if slot(content, "class")[0] != "dgCMatrix":
            raise InputError("its sparse matrix is not a dgCMatrix. In R, save as.matrix() of it")
        if np.prod(content.Dim, dtype=np.int64) > limits.ANNDATA_VALUES:
            raise LimitError("its sparse matrix is too large for a bulk study. Save single cells as .h5ad")
        stored = scipy.sparse.csc_array((content.x, content.i, content.p), shape=tuple(content.Dim))
        stored.check_format()
        values, own = stored.toarray(), content.Dimnames
        own = list(own.values()) if isinstance(own, Mapping) else own
    elif _is_matrix(content) and content.dtype.kind in "iuf":
        values, own = reals(content), dimnames(content)
    else:
        raise InputError(f"it does not hold {_SUPPORTED}, with numbers. In R, save as.matrix() of the values")
    names = [own[axis] if given is None else given for axis, given in enumerate((rows, columns))]
    if all(each is None for each in names):
        raise InputError("its matrix has no dimnames. Set them in R, since samples are matched by name")
    index, header = (
        ["NA" if name is None else str(name) for name in (range(1, size + 1) if each is None else each)]
        for each, size in zip(names, values.shape, strict=True)
    )
    return pd.DataFrame(values, index=index, columns=header, copy=False)


def _from_list(parts: Mapping[str, Any]) -> Expression:
    """A DGEList, an EList, or what tximport returns."""
    if unknown := [name for name in parts if name.startswith("offset") and name not in _OFFSETS]:
        raise InputError(f"it has offsets under {listing(unknown)}. Only {listing(_OFFSETS)} are known")
    is_log, samples, weights = "counts" not in parts, _own_samples(parts), parts.get("weights")
    values = _matrix(parts["E" if is_log else "counts"])
    if weights is not None and np.shape(weights) != values.shape:
        raise InputError("its weights have another shape than its values. In R, subset them alike")
    own = {} if samples is None else (samples := samples.set_axis(values.columns))
    found = {  # edgeR may have compressed a matrix to one row or column.
        name: pd.DataFrame(np.broadcast_to(reals(parts[name]), values.shape), *values.axes)
        for name in (*_OFFSETS, "length")
        if parts.get(name) is not None
    }
    if list(parts.get("countsFromAbundance", ["no"])) != ["no"]:  # tximport has corrected such counts.
        found.pop("length", None)
    return Expression(
        values,
        _annotation(parts.get("genes"), values),
        samples,
        library_sizes=own["lib.size"].astype(float) if "lib.size" in own else None,
        norm_factors=own["norm.factors"].astype(float) if "norm.factors" in own and not is_log else None,
        weights=None if weights is None else _matrix(weights, values.index, values.columns),
        is_log=is_log,
        offsets=found.get("offset"),
        lengths=found["offset.prior"].apply(np.exp) if "offset.prior" in found else found.get("length"),
    )


def _annotation(content: Any, values: pd.DataFrame) -> pd.DataFrame:
    return values.iloc[:, :0] if (table := data_frame(content)) is None else table.set_axis(values.index)


def _from_assays(content: SimpleNamespace, layer: str | None) -> Expression:
    """A SummarizedExperiment, one of its descendants, or an ExpressionSet."""
    stored = slot(content, "assays", "data") or slot(content, "assays", ".xData", ".->data")
    assays = slot(content, "assayData") if stored is None else stored.listData
    if isinstance(assays, Mapping):
        assays = dict(getattr(assays, "maps", [assays])[0])
    else:
        assays = {str(number): assay for number, assay in enumerate(assays or (), 1)}
    adjustments, names = list(filter(_ADJUSTMENTS.fullmatch, assays)), list(assays)
    if layer is None and adjustments:
        raise InputError(
            f"it has offsets or weights ({listing(adjustments)}). Read each of {listing(names)} that you "
            "need with layer= (--layer), and give their values as offsets=, lengths= or weights="
        )
    usual = [name for name in ("counts", "exprs") if name in assays] or names
    if layer is None and len(usual) != 1 and "counts" not in usual:
        raise InputError(f"it has the assays {listing(names)}. Choose one with layer= (--layer)")
    chosen = names[position_of(layer or usual[0], names, "assay")]
    ranges, samples = slot(content, "rowRanges"), _own_samples(content)
    rows = (slot(content, "NAMES"), slot(ranges, "ranges", "NAMES"), slot(ranges, "partitioning", "NAMES"))
    columns = slot(content, "colData", "rownames")
    values = _matrix(assays[chosen], next((each for each in rows if each is not None), None), columns)
    features = slot(ranges or content, "elementMetadata") or slot(content, "featureData", "data")
    unused = [name for name in names if name != chosen]
    notes = (f"The assay {listing([chosen])} is used, and not {listing(unused)}",) if unused else ()
    samples = None if samples is None else samples.set_axis(values.columns)
    return Expression(values, _annotation(features, values), samples, notes=notes, layer=layer or chosen)

"""Pseudobulk profiles: single cells summed by sample and cell type."""

from cytepool.cube.cubes import Cube, pseudobulk
from cytepool.cube.storage import is_saved_cube

__all__ = ["Cube", "is_saved_cube", "pseudobulk"]

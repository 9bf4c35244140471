"""Run an analysis of one study on every cell type of a cube."""

"""What saved cubes and saved results share: how any table of pandas goes into an .h5ad file and back."""

"""A folder for each analysis: its R code, stages, catalogue, generator and planted faults.

`rparity.catalogue` lists the folders. `study` has what the analyses of one study and a formula share.
"""

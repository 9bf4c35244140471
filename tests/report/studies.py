"""A result in which every text of the user's is markup."""

import cytepool
from cytepool.cube.simulation import simulate_cells

MARKUP = "</script><img src=x onerror=\"document.title='ran'\"> & {{7}} <!--"


def marked_up_result():
    """type2 has no treated cells."""
    cells = simulate_cells(n_features=150)
    cells = cells[
        ~((cells.obs["cell_type"] == "type2") & (cells.obs["group"] == "treated")).to_numpy()
    ].copy()
    cells.var_names = [MARKUP, *cells.var_names[1:]]
    cells.var["symbol" + MARKUP] = [f"SYM{number}" for number in range(150)]
    for column in ("sample", "cell_type", "group"):
        cells.obs[column] = cells.obs[column].astype(str) + MARKUP
    cube = cytepool.pseudobulk(cells, sample="sample", cell_type="cell_type")
    return cytepool.dreamlet(cube, "~ group + age", contrasts={MARKUP: [0, 1, 0], "age": "age"})

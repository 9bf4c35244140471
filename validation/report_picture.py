"""Draws docs/report.png, the picture of a simulated study's report. It needs Chromium and its driver.

python -m validation.report_picture
"""

import io
import tempfile
from pathlib import Path

from PIL import Image

import cytepool
from cytepool.simulate import simulate_study
from validation.browsers import chromium

PICTURE = Path(__file__).parent.parent / "docs" / "report.png"


def main() -> None:
    study = simulate_study("small", n_features=5_000)
    result = cytepool.dream_voom(study.counts, study.formula, samples=study.samples)
    with tempfile.TemporaryDirectory() as folder, chromium("--hide-scrollbars") as browser:
        result.report(
            page := Path(folder, "report.html"), study.coef, title="A simulated study", sample_values=True
        )
        browser.resize(1320, 1195)
        browser.open(page)
        image = Image.open(io.BytesIO(browser.screenshot())).convert("RGB")
    image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()

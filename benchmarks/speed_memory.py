"""One viewer's memory, over 50 regions that all differ in size."""

import numpy as np
import psutil
from speed_dock import Driver
from timing import squares


def run(table, image, mpp, folder) -> None:
    driver, rng = Driver(), np.random.default_rng(0)
    table.section("Dock: memory")
    driver.show(*squares(image, mpp, 0.5, 1))
    for number in range(1, 51):
        driver.outline(*rng.integers(0, 800, 2), rng.integers(1200, 2000))
        seconds = driver.click()[1]
        if number == 1 or number % 10 == 0:
            table.time(
                f"Region {number}", seconds, f"{psutil.Process().memory_info().rss / 1e9:.2f} GB"
            )
    driver.viewer.close()

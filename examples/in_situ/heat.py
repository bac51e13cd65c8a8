"""Heat spreads along a ring, and every few steps k-means sorts the cells into three regimes.

    mpiexec -n 2 python heat.py

Each rank holds a segment of the ring, and freeride reads it in place. heat.c is the same in C.
"""

import numpy as np
from mpi4py import MPI

import freeride

CELLS, STEPS, CLUSTER_INTERVAL, REGIMES = 6000, 300, 100, 3

comm = MPI.COMM_WORLD
left, right = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
cells = np.arange(CELLS * comm.rank // comm.size, CELLS * (comm.rank + 1) // comm.size)

# A row for each cell: its temperature, and how much that changed in the last step.
field = np.zeros((len(cells), 2))
field[:, 0] = np.where(cells % 600 < 100, 100, np.where(cells % 600 < 300, 40, 0))
centers = np.array([[0.0, 0], [50, 0], [100, 0]])

for step in range(1, STEPS + 1):
    before = comm.sendrecv(field[-1, 0], right, source=left)
    after = comm.sendrecv(field[0, 0], left, source=right)
    padded = np.concatenate([[before], field[:, 0], [after]])
    field[:, 1] = (padded[:-2] + padded[2:]) / 4 - padded[1:-1] / 2
    field[:, 0] += field[:, 1]

    if step % CLUSTER_INTERVAL == 0:
        # Starting from the last centers is quick, and each regime keeps its number.
        regimes = freeride.run("kmeans", freeride.local(field), comm=comm, init=centers, threads=1)
        centers = regimes.centers
        hot_count = comm.reduce(np.count_nonzero(regimes.predict(field, threads=1) == REGIMES - 1))
        if comm.rank == 0:
            means = " ".join(f"{mean:.2f}" for mean in centers[:, 0])
            print(f"step {step}: regimes at {means} degrees, {hot_count} hot cells")

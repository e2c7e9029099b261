"""The master and workers of farm.c, with the same race."""

import time

from mpi4py import MPI

TASKS = 12
world = MPI.COMM_WORLD


def lead() -> None:
    tasks = iter(range(TASKS))
    for worker in range(1, world.size):
        world.send(next(tasks), worker)
    results: list[int] = []
    while len(results) < TASKS:
        status = MPI.Status()
        results.append(world.recv(status=status))
        assert len(results) > 1 or status.source != world.size - 1
        world.send(next(tasks, None), status.source)
    assert sum(results) == 506


def work() -> None:
    if world.rank == world.size - 1:
        time.sleep(0.03)
    while (task := world.recv(source=0)) is not None:
        world.send(task * task, 0)


if world.rank == 0:
    lead()
else:
    work()

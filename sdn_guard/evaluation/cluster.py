"""Run folds and candidate searches on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from joblib import parallel_config

from sdn_guard.errors import UserError

CONNECT_SECONDS = 10


@contextmanager
def on_cluster(scheduler: str | None) -> Iterator[None]:
    """Within this, `train` and `evaluate` fit on the scheduler's workers. With None, here."""
    if scheduler is None:
        yield
        return
    if not find_spec("distributed"):
        raise UserError("a cluster needs Dask: in the checkout, run pip install '.[dask]'")
    from distributed import Client, KilledWorker

    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=True)
    except (OSError, ValueError, RuntimeError) as error:
        raise UserError(f"no Dask scheduler answers at {scheduler}: {error}") from error
    with client:
        _check_workers(client, scheduler)
        try:
            with parallel_config(backend="dask"):
                yield
        except KilledWorker as error:
            raise UserError(f"the cluster's workers died, perhaps for memory: {error}") from error


def _check_workers(client: Any, scheduler: str) -> None:
    """Other versions could give other results."""

    def versions() -> str:  # nested, so that it travels whole to a worker that lacks sdn_guard
        from importlib import import_module, util

        names = [name for name in ("sdn_guard", "sklearn") if util.find_spec(name)]
        return ", ".join(f"{name} {import_module(name).__version__}" for name in names)

    if not (found := client.run(versions)):
        raise UserError(f"the Dask scheduler at {scheduler} has no workers")
    for worker, theirs in found.items():
        if theirs != (ours := versions()):
            raise UserError(f"the worker {worker} needs {ours}, and has {theirs or 'neither'}")

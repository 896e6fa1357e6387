"""Linear algebra on one thread.

NumPy and SciPy each bring a pool of threads that spin while they wait. On matrices of a few hundred
rows those gain little, and on a busy machine they made a surface take ten times as long.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

import scipy.linalg  # noqa: F401  Only libraries that are loaded can be found.
from threadpoolctl import ThreadpoolController

#: Finding the libraries takes longer than a small fit.
_libraries = cache(ThreadpoolController)
#: The limit is the whole process's, so the last of several fits at once must lift it.
_lock, _limit = Lock(), ExitStack()
_users: list[None] = []


@contextmanager
def one_thread() -> Iterator[None]:
    with _lock:
        if not _users:
            _limit.enter_context(_libraries().select(user_api="blas").limit(limits=1))
        _users.append(None)
    try:
        yield
    finally:
        with _lock:
            _users.pop()
            if not _users:
                _limit.close()

"""Many tests call the pipeline's parts directly, so they get its threads here."""

import pytest

from harmonize.common.threads import own_threads


@pytest.fixture(autouse=True, scope="session")
def one_thread_each():
    with own_threads(1):
        yield

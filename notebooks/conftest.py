"""nbval checks these notebooks against the stored scores, so their kernels must never train."""

import os
from unittest import mock

import pytest

from harmonize.experiments.request import STORED_ONLY


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    with mock.patch.dict(os.environ, {STORED_ONLY: "1"}):  # a notebook's kernel starts here
        return (yield)

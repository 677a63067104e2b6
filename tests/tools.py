"""Programs that some tests need. Without one, a test is skipped and says how to get it; under CI it fails."""

import os
import shutil

import pytest


def lacking(message):
    if os.environ.get("CI"):
        pytest.fail(message, pytrace=False)
    pytest.skip(message)


def require(program, remedy):
    if not shutil.which(program):
        lacking(f"needs {program} on PATH: {remedy}")

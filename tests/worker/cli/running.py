"""Runs the command line in this process, which spares each test the imports and the kernels' loading."""

import contextlib
import io
import json
from dataclasses import dataclass

from streamwood_worker.cli.app import main


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


def run_cli(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as ending:
            return Run(ending.code, out.getvalue(), err.getvalue())

"""Loops that are loaded without numba must answer as they do through it."""

import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import psutil
import pytest

from densedet.compiled import compiled

pytestmark = pytest.mark.slow


@compiled
def doubled(value):
    return 2 * value


@compiled
def of_every_kind(table, flags, count, share, negated, out):
    out[0] = doubled(count)
    return table.T[::-1] * (-share if negated else share), flags[1:], count > 2, np.empty((0, 3), np.int32), share


@compiled
def least(values):
    return values.min()


class Pair(NamedTuple):
    first: int
    second: int


@compiled
def paired(value):
    return Pair(value, doubled(value))


@pytest.mark.parametrize("columns", [slice(None), slice(None, None, 2)], ids=["contiguous", "strided"])
def test_arrays_and_numbers_pass_both_ways(columns):
    table, flags, out = np.arange(12.0).reshape(3, 4)[:, columns], np.array([True, False, True]), np.zeros(1, np.uint8)
    for count, negated in ((3, True), (np.int64(1), False)):
        results = of_every_kind(table, flags, count, 0.5, negated, out)
        assert out[0] == 2 * count
        for result, expected in zip(
            results, of_every_kind.__wrapped__(table, flags, count, 0.5, negated, out), strict=True
        ):
            np.testing.assert_array_equal(result, expected, strict=True)


def test_returned_arrays_are_freed():
    values = np.ones(1_000_000)
    doubled(values)
    before = psutil.Process().memory_info().rss
    assert all(doubled(values)[0] == 2 for _ in range(40))
    assert psutil.Process().memory_info().rss - before < 10 * values.nbytes


def test_an_exception_and_a_named_tuple_come_through():
    assert paired(2).second == 4
    with pytest.raises(ValueError, match="zero-size"):
        least(np.zeros(0))


def test_the_second_process_needs_no_numba_until_the_source_changes(tmp_path):
    def run(factor):
        (tmp_path / "loop.py").write_text(
            "import sys, numpy\nfrom densedet.compiled import compiled\n"
            f"@compiled\ndef scaled(values): return {factor} * values\n"
            "print(scaled(numpy.arange(3))[2], 'numba' in sys.modules)\n"
            "import numba; assert numba.njit(lambda: numpy.ones(2))().sum() == 2 and numba._helperlib"
        )
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        return subprocess.check_output([sys.executable, tmp_path / "loop.py"], text=True, env=environment).split()

    assert [run(2), run(2), run(3)] == [["4", "True"], ["4", "False"], ["6", "True"]]

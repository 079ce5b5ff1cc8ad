from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graftmt.training.state.schedule import Schedule


def test_a_revision_stretches_only_what_is_left():
    schedule = Schedule([[0, 100], [20, 60]])
    assert [schedule.position(step) for step in (0, 10, 20, 40, 60)] == [0, 10, 20, 60, 100]
    assert [schedule.steps_at(step) for step in (0, 19, 20)] == [100, 100, 60]


@settings(derandomize=True, deadline=None)
@given(st.integers(2, 50), st.lists(st.tuples(st.integers(1, 20), st.integers(1, 50)), max_size=5))
def test_no_revision_changes_the_past_and_the_last_step_ends_the_first_plan(length, changes):
    schedule = Schedule([[0, length]])
    for later, left in changes:
        if (step := schedule.revisions[-1][0] + later) < schedule.steps:
            past = [schedule.position(earlier) for earlier in range(step + 1)]
            schedule.revisions.append([step, step + left])
            assert [schedule.position(earlier) for earlier in range(step + 1)] == past
    positions = [schedule.position(step) for step in range(schedule.steps + 1)]
    assert all(before < after for before, after in pairwise(positions))
    assert positions[-1] == pytest.approx(length)

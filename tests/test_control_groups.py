"""The memory that a process may use follows its own control group."""

import pytest

from leastwise.limits import control_group_caps

JOB = "slurm/uid_7/job_12"


@pytest.mark.parametrize(
    ("groups", "limits", "expected"),
    [
        (
            f"0::/{JOB}/step_0",
            {f"{JOB}/step_0/memory.max": "max", f"{JOB}/memory.max": 8, "slurm/memory.max": 64},
            8,
        ),
        (f"0::/{JOB}", {"slurm/uid_7/job_13/memory.max": 1, f"{JOB}/memory.max": "max"}, None),
        (
            f"5:cpu,cpuacct:/other\n4:memory:/{JOB}\n0::/",
            {
                f"memory/{JOB}/memory.limit_in_bytes": 4,
                "memory/memory.limit_in_bytes": 2**63 - 4096,
                "memory/other/memory.limit_in_bytes": 1,
            },
            4,
        ),
        ("0::/", {"memory.max": 2}, 2),
        ("4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 3}, 3),
    ],
)
def test_the_smallest_limit_along_the_path(groups, limits, expected, tmp_path):
    files = {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert min(control_group_caps(tmp_path), default=None) == expected


def test_a_system_with_no_control_groups(tmp_path):
    assert list(control_group_caps(tmp_path)) == []

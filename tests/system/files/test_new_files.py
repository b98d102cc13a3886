"""Which of a job's new files come back from its scratch folder, and what its page says of the others."""

import pytest

from tests.support.commands import archived

MAKING = "mkdir plots unused; echo a > plots/a.png; echo b > top; echo c > extra"


def files_of(pool, cluster):
    archived(pool, cluster, "ExitCode")
    answer = pool.api("GET", f"/jobs/{cluster}.0/files")[1]
    names = {file["name"] for file in answer["files"]} - {"stdout", "stderr"}
    return sorted(names), answer.get("left_behind")


@pytest.mark.parametrize(("line", "back", "left"), [
    ("", ["extra", "top"], ["plots/a.png"]),
    ("transfer_output_files = top, plots/", ["a.png", "top"], ["extra"]),
    ("transfer_output_folders = true", ["extra", "plots/a.png", "top"], None),
])  # fmt: skip
def test_a_submit_file_keeps_htcondors_rule_and_the_rest_is_named(pool, line, back, left):
    _, made = pool.api("POST", "/submissions", {"description": f"shell = {MAKING}\n{line}\nqueue"})
    assert files_of(pool, made["cluster"]) == (back, left)


def test_a_job_from_an_access_point_names_the_first_of_many(pool, work):
    text = "shell = mkdir many; cd many; seq 100 130 | xargs touch\nshould_transfer_files = YES\nqueue"
    cluster = pool.submit(text, work)
    assert files_of(pool, cluster) == ([], [f"many/{number}" for number in range(100, 121)])
    assert "<code>many/119</code></li><li>and more" in pool.page(f"/jobs/{cluster}.0/files/")

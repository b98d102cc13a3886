"""The typed columns that the lifecycle writes agree with the models."""

from types import NoneType
from typing import get_args, get_origin, get_type_hints

import pytest
from django.db import models

from scheduler.jobs.columns import JobColumns, RunColumns
from scheduler.models import Job, Run

SET_BY_THE_LEDGER = {"state", "last_state", "version"}
FIXED_IN_A_JOB = {"id", "cluster_id", "submission_id", "owner_id"}
FIXED_IN_A_RUN = {
    "id", "job_id", "machine_id", "slot_id", "auto_cluster_id", "slot_index", "host", "lease_seconds",
    "not_before", "cpus", "memory_mb", "disk_kb", "resources", "devices", "limits", "user", "group", "weight",
    "machine_rank",
}  # fmt: skip
PYTHON_TYPES = {
    models.BooleanField: {bool},
    models.IntegerField: {int},
    models.ForeignKey: {int},
    models.FloatField: {float},
    models.CharField: {str},
    models.TextField: {str},
    models.JSONField: {dict, str},
}


@pytest.mark.parametrize(
    ("model", "columns", "left_out"),
    [(Job, JobColumns, FIXED_IN_A_JOB | SET_BY_THE_LEDGER), (Run, RunColumns, FIXED_IN_A_RUN)],
)
def test_each_column_that_can_change_is_typed_as_its_field_is(model, columns, left_out):
    fields = {field.attname: field for field in model._meta.concrete_fields}
    hints = get_type_hints(columns)
    assert sorted([*hints, *left_out]) == sorted(fields)
    for name, hint in hints.items():
        field = fields[name]
        is_optional = NoneType in get_args(hint)
        value_type = get_args(hint)[0] if is_optional else hint
        (allowed,) = [types for kind, types in PYTHON_TYPES.items() if isinstance(field, kind)]
        assert is_optional == field.null, name
        assert (get_origin(value_type) or value_type) in allowed, name

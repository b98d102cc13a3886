"""A mypy plugin that reports writes to jobs, runs and events that go round the ledger.

import-linter keeps the ledger's writing side to the lifecycle. This closes the other ways in: the ORM,
the bulk functions of `scheduler.db`, and the Ledger's private attributes. It cannot see into raw SQL, or a
model that is chosen at run time, as in `clock_steps` and in restoring a backup.
"""

from __future__ import annotations

from collections.abc import Callable

from mypy.errorcodes import ErrorCode
from mypy.plugin import AttributeContext, FunctionSigContext, MethodSigContext, Plugin
from mypy.types import FunctionLike, Instance, Type, TypeType, UnionType, get_proper_type

# The files that may write these tables directly. Apart from the first, none changes a job's state.
DIRECT_WRITERS = {
    "scheduler/jobs/pending.py": "stores the ledger's changes",
    "scheduler/jobs/lifecycle/prefetched.py": "recalls prefetched runs in one statement",
    "scheduler/submit/intake.py": "inserts a new cluster's jobs, hidden until the ledger admits them",
    "scheduler/submit/clusters.py": "deletes the hidden jobs of a submission that failed",
    "scheduler/submit/environments.py": "erases copied environments from finished jobs and their events",
    "scheduler/negotiation/auto_clusters.py": "assigns waiting jobs to auto-clusters",
    "scheduler/negotiation/commit.py": "charges open runs to their auto-cluster's present submitter",
    "scheduler/maintenance/retention.py": "deletes old history",
    "scheduler/remote/attached/job_rows.py": "inserts mirrored jobs when they are first seen",
    "scheduler/remote/attached/owners.py": "gives mirrored jobs to a user, and deletes a detached pool's",
}
_LEDGER_FILES = ("scheduler/jobs/ledger.py", "scheduler/jobs/writes.py")
_LEDGER_PRIVATE = "scheduler.jobs.ledger.Ledger._"

_MODELS = {"scheduler.models.jobs.Job", "scheduler.models.runs.Run", "scheduler.models.events.Event"}
_SYNC_METHODS = (
    "save", "delete", "update", "create", "get_or_create", "update_or_create", "bulk_create", "bulk_update"
)  # fmt: skip
_ORM_WRITES = {*_SYNC_METHODS, *(f"a{name}" for name in _SYNC_METHODS)}
_ORM_CLASSES = (
    "django.db.models.base.Model",
    "django.db.models.query.QuerySet",
    "django.db.models.manager.BaseManager",
)
_BULK_WRITES = {"create", "delete", "insert", "insert_alike", "update", "update_alike"}

LEDGER = ErrorCode("ledger", "Only the lifecycle changes jobs, runs and events", "Caraway")
_MESSAGE = "This goes round the ledger. Call a function of scheduler.jobs.lifecycle, or add one"


def _is_guarded(of: Type) -> bool:
    """Whether the type is a guarded model or its class, or a query set, manager or list of one."""
    of = get_proper_type(of)
    if isinstance(of, FunctionLike) and of.is_type_obj():
        return of.type_object().fullname in _MODELS
    if isinstance(of, TypeType):
        return _is_guarded(of.item)
    if isinstance(of, UnionType):
        return any(map(_is_guarded, of.items))
    if not isinstance(of, Instance):
        return False
    if any(base.fullname in _MODELS for base in of.type.mro):
        return True
    # A custom query set names its model in its base class, and a generic one in its own arguments
    containers = [of, *(base for parent in of.type.mro for base in parent.bases)]
    firsts = [get_proper_type(container.args[0]) for container in containers if container.args]
    return any(isinstance(first, Instance) and first.type.fullname in _MODELS for first in firsts)


def _report(ctx: MethodSigContext | FunctionSigContext | AttributeContext, allowed: tuple[str, ...]) -> None:
    if not ctx.api.path.endswith(allowed):
        ctx.api.fail(_MESSAGE, ctx.context, code=LEDGER)


def _check_orm_write(ctx: MethodSigContext) -> FunctionLike:
    receiver = ctx.type
    is_orm = isinstance(receiver, Instance) and any(map(receiver.type.has_base, _ORM_CLASSES))
    if is_orm and _is_guarded(receiver):
        _report(ctx, tuple(DIRECT_WRITERS))
    return ctx.default_signature


def _check_bulk_write(ctx: FunctionSigContext) -> FunctionLike:
    if any(_is_guarded(ctx.api.get_expression_type(target)) for target in ctx.args[0]):
        _report(ctx, tuple(DIRECT_WRITERS))
    return ctx.default_signature


def _check_private_access(ctx: AttributeContext) -> Type:
    _report(ctx, _LEDGER_FILES)
    return ctx.default_attr_type


class LedgerCheck(Plugin):
    def get_method_signature_hook(self, fullname: str) -> Callable[[MethodSigContext], FunctionLike] | None:
        return _check_orm_write if fullname.rpartition(".")[2] in _ORM_WRITES else None

    def get_function_signature_hook(
        self, fullname: str
    ) -> Callable[[FunctionSigContext], FunctionLike] | None:
        module, _, name = fullname.rpartition(".")
        return _check_bulk_write if module.startswith("scheduler.db.") and name in _BULK_WRITES else None

    def get_attribute_hook(self, fullname: str) -> Callable[[AttributeContext], Type] | None:
        return _check_private_access if fullname.startswith(_LEDGER_PRIVATE) else None


def plugin(_version: str) -> type[Plugin]:
    return LedgerCheck

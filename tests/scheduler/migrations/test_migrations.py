"""Whole pools that releases wrote are opened by tests/system/releases."""

import ast
import pkgutil
from collections.abc import Iterator
from pathlib import Path

import pytest
from django.core.management import call_command
from django.db.models import Field

from scheduler import migrations

APPLICATION = ("caraway", "console", "scheduler")
LAST_TO_IMPORT_THE_APPLICATION = 23


def application_names(source: str) -> Iterator[str]:
    """The full name of everything that the source takes from the application."""
    nodes = list(ast.walk(ast.parse(source)))
    expressions = [ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)]
    names = []
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            package = f"scheduler.migrations.{node.module or ''}".rstrip(".") if node.level else node.module
            names += [f"{package}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            for alias in node.names:
                used = [text for text in expressions if text.startswith(f"{alias.name}.")]
                names += used or [alias.name]
    return (name for name in names if name.split(".")[0] in APPLICATION)


def is_allowed(name: str) -> bool:
    if name.startswith("scheduler.migrations._operations"):
        return True
    found = pkgutil.resolve_name(name)
    return isinstance(found, type) and issubclass(found, Field)


def forbidden_imports(source: str) -> list[str]:
    return [name for name in application_names(source) if not is_allowed(name)]


@pytest.mark.parametrize(
    ("source", "forbidden"),
    [
        ("from django.db import models", []),
        ("from scheduler.migrations._operations import RenameColumn", []),
        ("import scheduler.models.jobs\nscheduler.models.jobs.KeyField()", []),
        ("import scheduler.models.jobs\nscheduler.models.jobs.job_key", ["scheduler.models.jobs.job_key"]),
        ("def forward():\n    from scheduler.accounts import keys", ["scheduler.accounts.keys"]),
    ],
)
def test_an_import_of_application_code_is_found(source, forbidden):
    assert forbidden_imports(source) == forbidden


def test_a_new_migration_imports_only_its_operations_and_field_classes():
    """Migrations are never edited, so what they import cannot move: scheduler/grid.py exists for 0023."""
    folder = Path(migrations.__path__[0])
    new = [path for path in folder.glob("[0-9]*.py") if int(path.name[:4]) > LAST_TO_IMPORT_THE_APPLICATION]
    assert new
    for path in [*new, folder / "_operations.py"]:
        assert forbidden_imports(path.read_text()) == [], path.name


def test_no_model_has_changed_without_a_migration(db):
    call_command("makemigrations", check=True, dry_run=True)

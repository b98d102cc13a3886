"""What the ORM lacks or does too slowly: locks, index hints and bulk writes, on SQLite and on PostgreSQL."""

from scheduler.db.bulk import (
    all_alike,
    as_json,
    chunks,
    create,
    insert,
    insert_alike,
    listed,
    update,
    update_alike,
)
from scheduler.db.compiler import by_id, copy_of, delete, unsaved
from scheduler.db.hints import Leading, Loose, indexed_meanwhile, resumed, unindexed
from scheduler.db.letter_case import register_lookups
from scheduler.db.locks import end_frozen_writer, one_at_a_time, one_moment, writing
from scheduler.db.vendor import on_postgresql
from scheduler.db.write_ahead_log import drop_old_pages

register_lookups()

__all__ = [
    "Leading",
    "Loose",
    "all_alike",
    "as_json",
    "by_id",
    "chunks",
    "copy_of",
    "create",
    "delete",
    "drop_old_pages",
    "end_frozen_writer",
    "indexed_meanwhile",
    "insert",
    "insert_alike",
    "listed",
    "on_postgresql",
    "one_at_a_time",
    "one_moment",
    "resumed",
    "unindexed",
    "unsaved",
    "update",
    "update_alike",
    "writing",
]

"""Operations that migrations share. Django takes no module whose name starts with _ for a migration."""

from django.db import migrations


class AddColumn(migrations.AddField):
    """AddField, without the copy of the whole table that Django makes on SQLite.

    The copy is slow for a large table. It also forgets the highest id that the table has given out, so the
    ids of deleted rows, which agents and the spool may still know, would be given out again.
    """

    def database_forwards(self, app_label, schema_editor, from_state, to_state):
        if schema_editor.connection.vendor != "sqlite":
            super().database_forwards(app_label, schema_editor, from_state, to_state)
            return
        model = to_state.apps.get_model(app_label, self.model_name)
        field = model._meta.get_field(self.name)
        definition, _ = schema_editor.column_sql(model, field, include_default=True)
        if check := field.db_check(schema_editor.connection):
            definition += f" CHECK ({check})"
        table, column = map(schema_editor.quote_name, (model._meta.db_table, field.column))
        schema_editor.execute(f"ALTER TABLE {table} ADD COLUMN {column} {definition}", params=None)


class DropColumn(migrations.RemoveField):
    """RemoveField, which keeps the highest id that the table has given out.

    SQLite before 3.35 cannot drop a column, so Django copies the table, and the copy forgets that id.
    """

    def database_forwards(self, app_label, schema_editor, from_state, to_state):
        if schema_editor.connection.vendor != "sqlite":
            super().database_forwards(app_label, schema_editor, from_state, to_state)
            return
        table = to_state.apps.get_model(app_label, self.model_name)._meta.db_table
        with schema_editor.connection.cursor() as cursor:
            cursor.execute("SELECT name, seq FROM sqlite_sequence WHERE name = %s", [table])
            sequences = cursor.fetchall()
            super().database_forwards(app_label, schema_editor, from_state, to_state)
            cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [table])
            cursor.executemany("INSERT INTO sqlite_sequence (name, seq) VALUES (%s, %s)", sequences)


class RenameColumn(migrations.RenameField):
    """RenameField, without the copy of the whole table that Django makes on SQLite for a foreign key.

    Both databases rewrite the indexes and constraints that name the column.
    """

    def database_forwards(self, app_label, schema_editor, from_state, to_state):
        self._rename(app_label, schema_editor, (from_state, self.old_name), (to_state, self.new_name))

    def database_backwards(self, app_label, schema_editor, from_state, to_state):
        self._rename(app_label, schema_editor, (from_state, self.new_name), (to_state, self.old_name))

    def _rename(self, app_label, schema_editor, before, after):
        old, new = (
            state.apps.get_model(app_label, self.model_name)._meta.get_field(name)
            for state, name in (before, after)
        )
        names = map(schema_editor.quote_name, (old.model._meta.db_table, old.column, new.column))
        schema_editor.execute("ALTER TABLE {} RENAME COLUMN {} TO {}".format(*names))


class SetHelpTexts(migrations.operations.base.Operation):
    """Rewords the help of many fields, given by model and name. An AlterField for each would be slow."""

    def __init__(self, texts):
        self.texts = texts

    def state_forwards(self, app_label, state):
        for model, texts in self.texts.items():
            fields = state.models[app_label, model].fields
            for name, text in texts.items():
                fields[name] = fields[name].clone()  # earlier states share the field
                fields[name].help_text = text

    def database_forwards(self, app_label, schema_editor, from_state, to_state):
        pass

    database_backwards = database_forwards

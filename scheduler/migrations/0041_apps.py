import django.core.validators
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

JUPYTERLAB = """\
export JUPYTER_RUNTIME_DIR="$APP_FOLDER"
exec "$APP_PROGRAM" --no-browser --allow-root \\
  --ServerApp.sock="$APP_SOCKET" --ServerApp.base_url="$APP_BASE_PATH" \\
  --ServerApp.allow_remote_access=True --ServerApp.trust_xheaders=True \\
  --IdentityProvider.token= --PasswordIdentityProvider.hashed_password= \\
  --KernelManager.transport=ipc --LabApp.news_url= \\
  --LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"""
CODE_SERVER = """\
export XDG_RUNTIME_DIR="$APP_FOLDER"
exec "$APP_PROGRAM" --socket "$APP_SOCKET" --auth none \\
  --config "$APP_FOLDER/config.yaml" --session-socket "$APP_FOLDER/session" \\
  --disable-telemetry --disable-update-check --ignore-last-opened ."""
APPS = [
    {
        "name": "jupyterlab",
        "title": "JupyterLab",
        "description": "Notebooks, with a file browser and terminals.",
        "program": "jupyter-lab",
        "package": "jupyterlab",
        "command": JUPYTERLAB,
    },
    {
        "name": "vscode",
        "title": "VS Code",
        "description": "The editor and its debugger, served by code-server.",
        "program": "code-server",
        "command": CODE_SERVER,
        "strips_base_path": True,
        "memory_mb": 2048,
    },
    {
        "name": "terminal",
        "title": "Terminal",
        "description": "A shell on a slot of your own.",
        "listens": "nowhere",
        "memory_mb": 512,
    },
]


def add_apps(apps, schema_editor):
    model = apps.get_model("scheduler", "App")
    model.objects.bulk_create(model(**fields) for fields in APPS)


class Migration(migrations.Migration):
    dependencies = [
        ("scheduler", "0040_entered_event"),
    ]

    operations = [
        migrations.CreateModel(
            name="App",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        help_text="For REST, and for the attribute of machines that have it, such as "
                        "HasApp_jupyterlab.",
                        max_length=40,
                        unique=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[a-z][a-z0-9_]*\\Z", "Use small letters, digits and underscores."
                            )
                        ],
                    ),
                ),
                ("title", models.CharField(max_length=60)),
                ("description", models.CharField(blank=True, max_length=200)),
                ("is_offered", models.BooleanField(default=True, verbose_name="offered")),
                (
                    "program",
                    models.CharField(
                        blank=True,
                        help_text="Only machines that have it get the app, unless a job's image or "
                        "environment brings it.",
                        max_length=200,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^(/[\\w.+/-]*)?[\\w.+-]+\\Z", "Give a program's name or its full path."
                            )
                        ],
                    ),
                ),
                (
                    "package",
                    models.CharField(
                        blank=True,
                        help_text="The program's package on PyPI and conda-forge. It is added to a job's "
                        "environment.",
                        max_length=100,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^\\w[\\w.-]*\\Z", "Give one package's name, with no version."
                            )
                        ],
                    ),
                ),
                (
                    "command",
                    models.TextField(
                        blank=True,
                        help_text="A script for /bin/sh, which stays in the foreground. It is given "
                        "$APP_PROGRAM, $APP_SOCKET or $APP_PORT, $APP_SECRET, $APP_BASE_PATH "
                        "and $APP_FOLDER.",
                        max_length=4000,
                    ),
                ),
                (
                    "listens",
                    models.CharField(
                        choices=[
                            ("socket", "A Unix socket"),
                            ("port", "A port of 127.0.0.1, with a secret"),
                            ("nowhere", "Nothing: Open gives a terminal"),
                        ],
                        default="socket",
                        max_length=10,
                        verbose_name="listens on",
                    ),
                ),
                (
                    "strips_base_path",
                    models.BooleanField(
                        default=False,
                        help_text="For an app that expects to be served at /.",
                        verbose_name="strip the base path",
                    ),
                ),
                (
                    "secret_header",
                    models.CharField(
                        blank=True,
                        help_text="Added to each request. For example, Authorization: token $APP_SECRET",
                        max_length=200,
                    ),
                ),
                (
                    "cpus",
                    models.PositiveIntegerField(
                        default=1,
                        validators=[django.core.validators.MinValueValidator(1)],
                        verbose_name="cores",
                    ),
                ),
                (
                    "memory_mb",
                    models.PositiveIntegerField(
                        default=1024,
                        validators=[django.core.validators.MinValueValidator(1)],
                        verbose_name="memory in MB",
                    ),
                ),
                ("gpus", models.PositiveIntegerField(default=0, verbose_name="GPUs")),
                ("image", models.CharField(blank=True, max_length=1000, verbose_name="container image")),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="AppJob",
            fields=[
                ("job_id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("app", models.CharField(max_length=40)),
                ("choices", models.JSONField()),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.RunPython(add_apps, migrations.RunPython.noop),
    ]

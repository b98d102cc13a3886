"""Settings of both stacks. DATABASE_URL and REDIS_URL choose the full one; nothing else differs."""

import logging
import os
import socket
import zoneinfo
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import django_stubs_ext
import environ
import tzlocal
from django.core.exceptions import ImproperlyConfigured

from console.common.apps_url import apps_url
from console.common.home import Home
from console.common.mail_url import mail_settings

django_stubs_ext.monkeypatch()

HOME = Home.from_environment()
env = environ.Env()
if HOME.stack_file.exists():
    env.read_env(HOME.stack_file)

DATABASE_URL = env.str("DATABASE_URL", "")
REDIS_URL = env.str("REDIS_URL", "")
if bool(DATABASE_URL) != bool(REDIS_URL):
    raise ImproperlyConfigured("Set both DATABASE_URL and REDIS_URL for the full stack, or neither.")
EMBEDDED = not DATABASE_URL
if DATABASE_URL and not DATABASE_URL.startswith(("postgresql://", "postgres://")):
    raise ImproperlyConfigured("DATABASE_URL must begin with postgresql://.")
if REDIS_URL and not REDIS_URL.startswith(("redis://", "rediss://", "unix://")):
    raise ImproperlyConfigured("REDIS_URL must begin with redis://, rediss:// or unix://.")

# The wheel carries templates/ and static/ inside this package; a checkout has them beside it.
_PACKAGE = Path(__file__).resolve().parent
ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent

# `env` would take a secret that begins with $ for the name of another variable
SECRET_KEY = os.environ.get("CARAWAY_SECRET_KEY") or HOME.secret("secret-key")
DEBUG = env.bool("CARAWAY_DEBUG", False)
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *env.list("CARAWAY_ALLOWED_HOSTS", default=[])]
CSRF_TRUSTED_ORIGINS = env.list("CARAWAY_TRUSTED_ORIGINS", default=[])

# Apps may share the console's host name, so no script may read these cookies. The prefix, which needs HTTPS,
# has a browser refuse them from any script, and from any other host.
CSRF_COOKIE_HTTPONLY = True
SECURE_COOKIE_PREFIX = "__Host-Http-"

# The address that users open, where a proxy serves it. uvicorn takes the scheme from X-Forwarded-Proto.
PUBLIC_URL = env.str("CARAWAY_PUBLIC_URL", "").strip().lower().rstrip("/")
if PUBLIC_URL:
    _public = urlsplit(PUBLIC_URL)
    if _public.scheme != "https" or not _public.hostname or f"https://{_public.netloc}" != PUBLIC_URL:
        raise ImproperlyConfigured(
            "CARAWAY_PUBLIC_URL must be https://HOST or https://HOST:PORT, with no path."
        )
    ALLOWED_HOSTS.append(f"[{_public.hostname}]" if ":" in _public.hostname else _public.hostname)
    CSRF_TRUSTED_ORIGINS.append(PUBLIC_URL)
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SESSION_COOKIE_NAME = f"{SECURE_COOKIE_PREFIX}sessionid"
    CSRF_COOKIE_NAME = f"{SECURE_COOKIE_PREFIX}csrftoken"
    SECURE_SSL_HOST = _public.netloc
    SECURE_REDIRECT_EXEMPT = ["^healthz$", "^readyz$"]
    SECURE_HSTS_SECONDS = 180 * 86400
    # includeSubDomains and preload bind hosts that are not this pool's, so they are for the domain's owner
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]

APPS_URL = apps_url(env.str("CARAWAY_APPS_URL", ""), PUBLIC_URL)
APPS_PORT = 0  # set by a web process that has a second listener, for apps alone

PROXY_USER_HEADER = env.str("CARAWAY_PROXY_USER_HEADER", "")
PROXY_SECRET = os.environ.get("CARAWAY_PROXY_SECRET", "")
_rate = env.str("CARAWAY_REQUESTS_PER_MINUTE", "").strip() or "6000"
if not _rate.isdecimal():
    raise ImproperlyConfigured("CARAWAY_REQUESTS_PER_MINUTE must be a whole number, or 0 for no limit.")
REQUESTS_PER_MINUTE = int(_rate)

INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django_htmx",
    "ninja",
    "scheduler",
    "console",
]
MIDDLEWARE = [
    "console.common.rest.errors.errors_as_json",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "console.common.middleware.PageMiddleware",
    "console.accounts.proxy.ProxyMiddleware",
]
LOGIN_URL = "/sign-in/"
CSRF_FAILURE_VIEW = "console.common.error_pages.stale_form"
ROOT_URLCONF = "console.urls"
ASGI_APPLICATION = "console.asgi.application"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [ASSETS / "static"]
WHITENOISE_USE_FINDERS = True  # so that no collectstatic step is needed
MEDIA_ROOT = env.str("CARAWAY_SPOOL", "") or HOME.private / "spool"
SMALL_BODY_BYTES = 64 << 10  # a body up to this size is read before its request takes a thread
DATA_UPLOAD_MAX_MEMORY_SIZE = 100 * 2**20  # of a request's body, uploads aside: a million item rows fit

AUTH_USER_MODEL = "scheduler.User"
AUTHENTICATION_BACKENDS = ["django.contrib.auth.backends.ModelBackend", "console.accounts.proxy.ProxyBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
_mail_server = env.str("CARAWAY_EMAIL_URL", "")
SENDS_MAIL = bool(_mail_server)
vars().update(mail_settings(_mail_server))
DEFAULT_FROM_EMAIL = env.str("CARAWAY_EMAIL_FROM", "") or f"Caraway <caraway@{socket.gethostname()}>"
EMAIL_TIMEOUT = 10

TIME_ZONE = env.str("CARAWAY_TIME_ZONE", "") or tzlocal.get_localzone_name() or "UTC"
try:
    zoneinfo.ZoneInfo(TIME_ZONE)
except (KeyError, ValueError, OSError):
    raise ImproperlyConfigured("CARAWAY_TIME_ZONE must name a zone, such as Europe/Paris.") from None
USE_I18N = False

DATABASES: dict[str, dict[str, Any]]
CHANNEL_LAYERS: dict[str, dict[str, Any]]
if EMBEDDED:
    DATABASES = {
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": HOME.sqlite,
            "OPTIONS": {
                "transaction_mode": "IMMEDIATE",
                "timeout": 60,
                "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA temp_store=MEMORY;"
                "PRAGMA secure_delete=ON",  # or erased secrets stay in the file's free pages
                "cached_statements": 400,  # a DAG's step alone has more than the default holds
            },
        }
    }
    CHANNEL_LAYERS = {
        "default": {"BACKEND": "channels.layers.InMemoryChannelLayer", "CONFIG": {"group_expiry": 2**31}}
    }
    CELERY_BROKER_URL = "memory://localhost"
    CELERY_BROKER_TRANSPORT = "console.launch.memory_broker:Transport"
else:
    DATABASES = {"default": env.db_url_config(DATABASE_URL) | {"CONN_HEALTH_CHECKS": True}}
    _session = {
        # The default suits a spinning disk, and has PostgreSQL scan history rather than use the queue's index
        "random_page_cost": 1.1,
        "plan_cache_mode": "force_generic_plan",  # for scheduler.db.planned_once
        # So that the locks of a host that has vanished are let go within a minute, and not two hours
        "tcp_keepalives_idle": 20,
        "tcp_keepalives_interval": 10,
        "tcp_keepalives_count": 3,
    }
    _options = DATABASES["default"].setdefault("OPTIONS", {})
    _flags = [f"-c {name}={value}" for name, value in _session.items()]
    _options |= {"options": " ".join([*_flags, _options.get("options", "")]), "prepare_threshold": 0}
    CHANNEL_LAYERS = {
        "default": {
            "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
            "CONFIG": {"hosts": [REDIS_URL]},
        }
    }
    CACHES = {"default": {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": REDIS_URL}}
    CELERY_BROKER_URL = REDIS_URL
    # Redis need keep no copy of a task until it is acknowledged: the beat sends a lost one again
    CELERY_BROKER_TRANSPORT_OPTIONS = {"ack_emulation": False}
DATABASES["default"]["CONN_MAX_AGE"] = None  # every query runs on a long-lived thread of a fixed pool

CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_PUBLISH_RETRY = False  # the beat makes up for a lost wake-up
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BEAT_SCHEDULER = "celery.beat:Scheduler"  # keeps no file: every entry is a plain interval

LOG_FORMAT = env.str("CARAWAY_LOG_FORMAT", "plain").lower()
if LOG_FORMAT not in ("plain", "json"):
    raise ImproperlyConfigured("CARAWAY_LOG_FORMAT must be plain or json.")
_LOG_LEVEL = env.str("CARAWAY_LOG_LEVEL", "INFO").upper()
if _LOG_LEVEL not in logging.getLevelNamesMapping():
    raise ImproperlyConfigured("CARAWAY_LOG_LEVEL must be DEBUG, INFO, WARNING or ERROR.")
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"},
        "json": {
            "()": "pythonjsonlogger.msgspec.MsgspecFormatter",
            "fmt": "%(levelname)s %(name)s %(process)d %(message)s",
            "rename_fields": {"levelname": "level", "name": "logger"},
            "timestamp": True,
        },
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": LOG_FORMAT}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"level": "ERROR", "handlers": []},
        "scheduler": {"level": _LOG_LEVEL},
        # A line for each event of each job is for a collector, and would flood a terminal
        "scheduler.events": {
            "level": _LOG_LEVEL if LOG_FORMAT == "json" or _LOG_LEVEL == "DEBUG" else "ERROR"
        },
    },
}

"""Management commands, for `caraway NAME` and manage.py alike."""

import os


def run(arguments: list[str]) -> int:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "console.settings")
    name, *rest = arguments or ["help"]
    if name == "up":  # it chooses the home and the stack, so it runs before Django reads its settings
        from console.launch.up import main

        return main(rest)
    if name == "demo":  # likewise
        from console.demo import main as demo

        return demo.main(rest)
    if name == "restore":  # likewise
        from console.launch import restore

        return restore.main(rest)

    from django.core.management import execute_from_command_line

    execute_from_command_line(["caraway", name if name.startswith("-") else name.replace("-", "_"), *rest])
    return 0

"""Telling the two kinds of `environment_file` apart, without loading their readers or the submit language."""


def is_conda_file(name: str) -> bool:
    return name.lower().endswith((".yml", ".yaml"))

"""Running a job in its container image, with Apptainer or rootless Podman."""

"""Measuring what runs keep on the scratch disk, and stopping one that would leave the others no room."""

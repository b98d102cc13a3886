"""The syntax of HTCondor's configuration files. What each knob means is in `scheduler.config`."""

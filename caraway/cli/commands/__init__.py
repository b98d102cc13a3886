"""One module for each command, or family of commands. `caraway.cli.registry` names them."""

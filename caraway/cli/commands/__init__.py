"""One module for each command, or family of commands. `console.cli.registry` names them."""

"""One module per command, each with a click object named `command`. Heavy imports wait inside its body."""

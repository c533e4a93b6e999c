"""One module per subcommand of `miscall bench`, each with a click object named `command`."""

"""One file a command. Each turns flags into values and imports the rest only when it runs."""

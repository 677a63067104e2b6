"""The command line: one module a command. Each imports what is heavy only when it runs."""

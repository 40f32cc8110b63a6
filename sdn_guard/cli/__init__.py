"""The sdn-guard command: one module per subcommand."""

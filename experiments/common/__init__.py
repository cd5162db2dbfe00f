"""What the commands share: options, the protocol, the runner and its output."""

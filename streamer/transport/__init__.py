"""How messages leave and enter a process: the wire format, ZeroMQ, MCAP and saved arrays."""

"""Event camera inputs."""

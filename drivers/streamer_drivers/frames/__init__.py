"""Frame camera inputs."""

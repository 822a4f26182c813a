"""Single-photon camera inputs."""

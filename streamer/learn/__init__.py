"""What the learned nodes share. Only `model` runs without torch, which is the extra `train`."""

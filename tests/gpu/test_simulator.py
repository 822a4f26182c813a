import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def test_the_small_gpu_tests_pass_under_numbas_cuda_simulator():
    line = [sys.executable, "-m", "pytest", "-q", "-p", "cuda_simulator", HERE / "test_small.py"]
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1", "PYTHONPATH": str(HERE.parent)}
    result = subprocess.run(line, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "skipped" not in result.stdout

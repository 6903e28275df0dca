import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from tests.services.running import walks

ROOT = Path(__file__).parents[2]


def test_a_built_wheel_serves_from_outside_the_checkout(service, tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT], check=True)
    home = tmp_path / "environment"
    venv.create(home, symlinks=True)
    python, (wheel,) = home / "bin/python", tmp_path.glob("*.whl")
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", wheel], check=True)
    # Borrows the dependencies. A folder named in a .pth file has its own ignored, so the checkout stays out of reach.
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    found = subprocess.check_output([python, "-I", "-c", "import foretrail; print(foretrail.__file__)"], text=True)
    assert found.startswith(str(packages))

    running = service(command=[home / "bin/foretrail"]).start()
    running.post(walks(["/", "/shoes"], 10)).raise_for_status()
    assert running.predict(page="/")[0] == "/shoes"
    running.stop()

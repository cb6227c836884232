import re
import subprocess
import sys

import pytest

from tests.operations.tools import KEY, size

pytestmark = pytest.mark.drill

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_generated_requests_get_no_5xx_and_no_answer_outside_the_schema(trained_site):
    site = trained_site
    server = site.serve("--no-worker", admin_key=KEY)  # generated training jobs could take hours
    options = {
        "--header": f"Authorization: Bearer {KEY}",
        "--checks": CHECKS,
        "--phases": "examples,coverage,fuzzing",
        "--max-examples": size(8, 700),
        "--seed": 1,
        "--generation-database": "none",
        "--suppress-health-check": "all",
        "--request-timeout": 120,
    }
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", "--no-color"]
    command += [f"{name}={value}" for name, value in options.items()]
    done = subprocess.run(command, cwd=site.folder, capture_output=True, text=True)
    print(done.stdout[-2000:])
    assert done.returncode == 0, done.stdout + done.stderr + server.process.log[-5000:]
    assert int(re.search(r"(\d+) generated", done.stdout)[1]) >= size(200, 20_000)
    assert "traceback" not in server.process.log

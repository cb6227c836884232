"""Where trained versions are kept: in a folder, or in S3."""

from importlib.util import find_spec
from pathlib import Path

from penchant.artifacts.folder import Artifacts
from penchant.errors import Invalid
from penchant.settings import Settings


def open_artifacts(settings: Settings) -> Artifacts:
    url = settings.artifacts_url
    if url is None:
        return Artifacts(settings.data_dir / "artifacts")
    if not url.startswith("s3://"):
        return Artifacts(Path(url.removeprefix("file://")))
    if not find_spec("obstore"):
        raise Invalid("an s3:// PENCHANT_ARTIFACTS_URL needs the extra `s3`: pip install '.[s3]'")
    from penchant.artifacts.bucket import Bucket

    return Bucket(url, settings.data_dir / "copies")

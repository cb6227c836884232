"""/import and /export"""

from penchant.api.routing import resource

router = resource("files")

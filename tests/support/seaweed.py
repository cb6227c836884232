"""A throwaway S3 server, SeaweedFS, on 127.0.0.1."""

import contextlib
import os

import httpx

from tests.support.server import free_port, start, wait_for

KEYS = {"AWS_ACCESS_KEY_ID": "test-id", "AWS_SECRET_ACCESS_KEY": "test-store-secret"}
COMMAND = "server", "-s3", "-ip=127.0.0.1", "-s3.port.iceberg=0", "-master.telemetry=false"


class S3Server:
    def __init__(self, folder, command=COMMAND, keys=KEYS):
        self.folder = folder
        self.ports = {
            f"{part}.{kind}": free_port()
            for part in ("master", "volume", "filer", "s3")
            for kind in ("port", "port.grpc")
        }
        self.url = f"http://127.0.0.1:{self.ports['s3.port']}"
        # With keys given, a client never asks a cloud's metadata address for them.
        self.environment = keys | {"AWS_ENDPOINT_URL": self.url, "AWS_EC2_METADATA_DISABLED": "true"}
        options = ["-master.raftHashicorp", "-master.volumeSizeLimitMB=64", "-volume.max=30", f"-dir={folder}"]
        options += (f"-{name}={port}" for name, port in self.ports.items())
        self.process = start(["weed", *command, *options], folder, os.environ | keys)

    def new_bucket(self, name):
        def made():
            assert self.process.popen.poll() is None, self.process.log
            with contextlib.suppress(httpx.TransportError), httpx.Client(trust_env=False) as http:
                http.get(self.url)
                # To the S3 gateway, a folder under /buckets is a bucket, and it can be written to once a file can.
                probe = f"http://127.0.0.1:{self.ports['filer.port']}/buckets/{name}/probe"
                return http.put(probe, content=b"x").is_success and http.delete(probe).is_success

        wait_for(made, 90)
        return f"s3://{name}/models"

"""moto's stand-in for EC2, on loopback. It takes one key id, which is not the one in the environment."""

import os
import subprocess
import sys
from contextlib import contextmanager
from unittest import mock

import boto3

KEY_ID, SECRET = "DUMMYKEYID", "dummy-secret"
MISSING_IMAGE = "ami-0badc0de"

# moto picks the service and region from the request's signature. HTCondor takes both from the host
# name, which for 127.0.0.1 gives "127" and "0", so a wrapper sets them.
SERVER = f"""
import logging, re
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

logging.disable(logging.INFO)
moto = DomainDispatcherApplication(create_backend_app)

def wrapper(environ, respond):
    signed = environ.get("HTTP_AUTHORIZATION", "")
    if "Credential={KEY_ID}/" not in signed:
        respond("401 Unauthorized", [])
        return [b"unknown key id"]
    environ["HTTP_AUTHORIZATION"] = re.sub("[^/]+/[^/]+/aws4_request", "us-east-1/ec2/aws4_request", signed)
    return moto(environ, respond)

server = make_server("127.0.0.1", 0, wrapper, threaded=True)
print(server.port, flush=True)
server.serve_forever()
"""


class Cloud:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}/"
        keys = {"aws_access_key_id": KEY_ID, "aws_secret_access_key": SECRET}
        self.client = boto3.client("ec2", endpoint_url=self.url, region_name="us-east-1", **keys)
        self.image = self.client.describe_images()["Images"][0]["ImageId"]

    def instances(self):
        groups = self.client.describe_instances()["Reservations"]
        return {each["InstanceId"]: each for group in groups for each in group["Instances"]}

    def state(self, name):
        return self.instances()[name]["State"]["Name"]

    def description(self, *lines, image=None):
        head = ["universe = grid", f"grid_resource = ec2 {self.url}", "executable = just-a-label"]
        wanted = [f"ec2_ami_id = {image or self.image}", "ec2_instance_type = t3.small"]
        return "\n".join([*head, *wanted, *lines, "queue"])

    def submit(self, pool, work, *lines, image=None, flags=()):
        (work / "key-id").write_text(f"{KEY_ID}\n")
        (work / "secret").write_text(f"{SECRET}\n")
        files = ["ec2_access_key_id = key-id", "ec2_secret_access_key = secret", "log = job.log"]
        return pool.submit(self.description(*files, *lines, image=image), work, *flags)


@contextmanager
def running_cloud():
    """Run moto. Pools started meanwhile inherit keys that it refuses, so they must use the job's own."""
    wrong_keys = {"AWS_ACCESS_KEY_ID": "not-the-key", "AWS_SECRET_ACCESS_KEY": "not-the-secret"}
    with mock.patch.dict(os.environ, wrong_keys, AWS_EC2_METADATA_DISABLED="true"):
        env = os.environ | {"MOTO_ENABLE_AMI_VALIDATION": "true"}
        with subprocess.Popen([sys.executable, "-c", SERVER], env=env, stdout=subprocess.PIPE) as server:
            try:
                yield Cloud(int(server.stdout.readline()))
            finally:
                server.terminate()

import json

import pytest

from benchmarks.differential.descriptions import populate
from caraway.errors import BadInput
from caraway.language.submit import Context, Description, LocalSide, check_local_files, expand, parse
from caraway.language.values import constant

CONTEXT = Context(cluster_id=7, owner="ada", now=1_800_000_000)
ENVIRONMENT = {"SURVEY": "owls", "SURVEY_SITE": "north ridge", "SECRET": "x", "PATH": "/usr/bin:/bin"}


class Submitter:
    """Parses and expands text as condor_submit and the server do, in a folder with a few files."""

    def __init__(self, folder):
        self.folder = folder

    def parse(self, text, **options):
        return parse(
            f"executable = run.sh\n{text}", local=LocalSide(str(self.folder), ENVIRONMENT), **options
        )

    def expand(self, text, **context):
        description = self.parse(text)
        check_local_files(description)
        sent = Description.from_json(json.loads(json.dumps(description.to_json())))
        return expand(sent, CONTEXT._replace(**context))

    def ads(self, text, **context):
        expansion = self.expand(text, **context)
        ads = [expansion.cluster_ad | own for own in expansion.jobs]
        return [{name: text for name, text in ad.items() if text != "undefined"} for ad in ads]

    def ad(self, text, **context):
        (ad,) = self.ads(f"{text}\nqueue", **context)
        return ad

    def seen(self, text):
        """Each job's value of +Seen."""
        return [constant(ad["Seen"]) for ad in self.ads(text)]

    def refusal(self, text):
        with pytest.raises(BadInput) as refused:
            self.ads(text)
        return refused.value


@pytest.fixture
def submitter(tmp_path):
    populate(tmp_path)
    return Submitter(tmp_path)

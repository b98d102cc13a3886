"""Users' text in the headers of an answer."""

import pytest
from django.http import HttpResponse

from console.files.api.content import as_download


@pytest.mark.parametrize("name", ["plot\n", "plot\t", "plot\x1b", "plot\u202e"])
def test_a_control_character_in_a_files_name_stays_out_of_the_header(name):
    assert as_download(HttpResponse(), name)["Content-Disposition"] == 'attachment; filename="plot_"'

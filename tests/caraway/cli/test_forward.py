import pytest

from caraway.cli.main import main


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["5.0"], "Name a job and its ports"),
        (["80:80", "5.0"], "Name a job and its ports"),
        (["5.0", "80:"], "'' is not a port"),
        (["5.0", "0"], "'0' is not a port"),
        (["5.0", "65536:80"], "'65536' is not a port"),
        (["5.0", "80:http"], "'http' is not a port"),
        (["5.0", "80:localhost:80"], "with no host"),
    ],
)
def test_a_mistake_is_named_before_the_pool_is_asked(words, cause, capsys):
    assert main(["forward", *words]) == 1
    assert cause in capsys.readouterr().err

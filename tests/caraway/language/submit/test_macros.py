import pytest
from pytest import param

from caraway.errors import BadInput
from caraway.language.arguments import job_arguments, join_arguments
from caraway.language.submit import literal_text
from caraway.language.submit.match_time import substitute
from caraway.language.values import constant

MACROS = "n = 3\nsum = $(n) + 4\npath = raw/may/owls.tar.gz\nlist = p, q\nname3 = z\n"


@pytest.mark.parametrize(("written", "expected"), [
    ("$(N) $(n:9) $(unset:4) $(unset:$(n)) [$(unset)] [$()]", "3 3 4 3 [] []"),
    ("$(name$(n))", "z"),
    ("$(DOLLAR)(n) $n $ $(a b) $$(Memory) $(", "$(n) $n $ $(a b) $$(Memory) $("),
    ("$(Cluster).$(Process) $(JobId) $(Step) $(Row)", "7.0 7.0 0 0"),
    ("$(sum)=$INT(sum) $INT(n,%03d) $INT(255,%x) $INT(2.9)", "3 + 4=7 003 ff 2"),
    ("$REAL(sum) $REAL(n,%.2f) $EVAL(sum)", "7 3.00 7"),
    ("$CHOICE(1,list) $CHOICE(n,a,b,c,d)", "q d"),
    ("$SUBSTR(path,8) $SUBSTR(path,-2) $SUBSTR(path,4,3) $SUBSTR(path,8,-7)", "owls.tar.gz gz may owls"),
    ("$Fp(path) $Fd(path) $Fdb(path) $Fddb(path)", "raw/may/ may/ may raw/may"),
    ("$Fn(path) $Fx(path) $Fxb(path) $Fqanx(path)", "owls.tar .gz gz 'owls.tar.gz'"),
    ("$Fn(.hidden) [$Fx(.hidden)]", ".hidden []"),
    ("$DIRNAME(path) $BASENAME(path) $BASENAME(path,.tar.gz)", "raw/may/ owls.tar.gz owls"),
    ("$ENV(SURVEY) $ENV(UNSET:none) $ENV(UNSET)", "owls none UNDEFINED"),
    ("$RANDOM_CHOICE(only) $RANDOM_INTEGER(4,5,2)", "only 4"),
])  # fmt: skip
def test_macros_and_functions_expand_to_their_values(submitter, written, expected):
    assert submitter.seen(f'{MACROS}+Seen = "{written}"\nqueue') == [expected]


def test_a_full_path_starts_from_initialdir(submitter):
    ad = submitter.ad("initialdir = $Ff(data)\narguments = $Ff(./a.csv)")
    assert (ad["Iwd"], ad["Args"]) == (f'"{submitter.folder}/data"', f'"{submitter.folder}/data/a.csv"')


def test_each_job_draws_its_own_random_numbers(submitter):
    drawn = submitter.seen("+Seen = $RANDOM_INTEGER(10, 30, 10)\nqueue 200")
    assert set(drawn) == {10, 20, 30}


def test_only_the_variables_that_are_asked_for_leave_the_machine(submitter):
    description = submitter.parse("which = SURVEY\narguments = $ENV($(which))\ngetenv = *_site\nqueue")
    assert description.environment == {"SURVEY": "owls", "SURVEY_SITE": "north ridge"}


@pytest.mark.parametrize("word", ["$(n)", "$$(Memory)", "$ENV(HOME)", "a b", "it's", '"', "end\\", "", "#"])
def test_literal_text_reaches_the_process_unchanged(submitter, word):
    ad = submitter.ad(f"n = 1\narguments = {literal_text(join_arguments([word, word]))}")
    assert job_arguments(None, substitute(constant(ad["Arguments"]), {}, {})) == [word, word]


@pytest.mark.parametrize(("written", "expected"), [
    param("$$(OpSys) $$(opsys:x) $$(Absent:plain)", "LINUX LINUX plain", id="from the machine"),
    param("$$([TARGET.Cpus * RequestCpus])", "8", id="an expression over both ads"),
    param("$$(RequestCpus)", "2", id="from the job"),
])  # fmt: skip
def test_a_match_time_reference_is_filled_in_from_both_ads(written, expected):
    assert substitute(written, {"requestcpus": "2"}, {"opsys": '"LINUX"', "cpus": "4"}) == expected


def test_a_match_time_reference_with_no_value_is_named():
    with pytest.raises(BadInput, match=r"\$\$\(Absent\)"):
        substitute("$$(Absent)", {}, {})

"""Where Caraway's ads differ from HTCondor's on purpose. docs/reference/htcondor.md lists these."""

from __future__ import annotations

HTCONDOR_CONFIG = """NUM_CPUS = 1
JOB_DEFAULT_LEASE_DURATION = 1200
JOB_DEFAULT_REQUESTDISK = MAX({1024, (TransferInputSizeMB + 1) * 1.25}) * 1024
"""

# These depend on the time, the program or the pool, and no description sets them.
INCOMPARABLE = frozenset(
    {
        "qdate",
        "enteredcurrentstatus",
        "owner",
        "filesystemdomain",
        "condorversion",
        "condorplatform",
        "submitversion",
        "totalsubmitprocs",
    }
    # The server raises a memory request itself, where HTCondor stores a script that does.
    | {
        "transformonevict",
        "transformbody_requestmemory",
        "retryrequestmemory",
        "nextrequestmemory",
        "maxrequestmemory",
    }
    | {"scheddinterval"}
)

_SAME_DOMAIN = "(TARGET.FileSystemDomain == MY.FileSystemDomain)"
_CLAUSES = {
    # Our machines have no CondorVersion to ask about.
    '(versionGE(split(TARGET.CondorVersion)[1],"25.12.0") || (TARGET.Disk >= RequestDisk))': (
        "(TARGET.Disk >= RequestDisk)"
    ),
    ' && versioncmp(split(TARGET.CondorVersion)[1],"8.9.7") >= 0': "",
    # The server keeps the time, and matches GPUs to RequireGPUs.
    " && TARGET.HasJobDeferral": "",
    " && (((time() + ScheddInterval) >= (DeferralTime - DeferralPrepTime))": "",
    " && (time() < (DeferralTime + DeferralWindow)))": "",
    "countMatches(MY.RequireGPUs,TARGET.AvailableGPUs)": "TARGET.GPUs",
    # Our side of the check is signed in to no pool, so it has no file system domain.
    f"({_SAME_DOMAIN} || (TARGET.HasFileTransfer))": "(TARGET.HasFileTransfer)",
    f" && {_SAME_DOMAIN}": "",
}


# HTCondor corrects these in a cluster's first job, and forgets to in the others.
_OF_THE_FIRST = (
    "jobleaseduration",
    "transferin",
    "transferout",
    "transfererr",
    "streamin",
    "streamout",
    "streamerr",
)


def as_ours(ad: dict[str, str], first: dict[str, str]) -> dict[str, str]:
    """One of HTCondor's ads as we would give it. `first` is the ad of the cluster's first job."""
    ad = {name: text.replace("\t", "\\t") for name, text in ad.items() if name not in _OF_THE_FIRST}
    ad |= {name: first[name] for name in _OF_THE_FIRST if name in first}
    requirements = ad["requirements"]
    for theirs, ours in _CLAUSES.items():
        requirements = requirements.replace(theirs, ours)
    return ad | {"requirements": requirements}

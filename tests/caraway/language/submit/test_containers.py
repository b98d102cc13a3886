"""The commands that give a job an image."""

import pytest

from caraway.language.images import parse_reference

IN_REGISTRY = "TARGET.HasContainer && TARGET.HasDockerURL"


@pytest.mark.parametrize(
    ("text", "expected", "clause"),
    [
        (
            "universe = container\ncontainer_image = a.sif",
            {
                "ContainerImage": '"a.sif"',
                "WantContainer": "true",
                "WantSIF": "true",
                "TransferContainer": None,
            },
            "TARGET.HasContainer && TARGET.HasSIF",
        ),
        (
            'container_image = "docker://debian:12" ',
            {"ContainerImage": '"docker://debian:12"', "WantDockerImage": "true"},
            IN_REGISTRY,
        ),
        (
            "container_image = /cvmfs/images/el9/",
            {"WantSandboxImage": "true", "TransferContainer": "false"},
            "TARGET.HasContainer && TARGET.HasSandboxImage",
        ),
        ("docker_image = debian", {"DockerImage": '"debian"', "WantContainer": "true"}, IN_REGISTRY),
        (
            "universe = docker\ndocker_image = debian\ndocker_network_type = None\nexecutable =",
            {"WantDocker": "true", "DockerNetworkType": '"none"', "Cmd": '""', "TransferExecutable": "false"},
            "TARGET.HasDocker",
        ),
        ('+SingularityImage = "docker://debian"', {"WantContainer": None}, IN_REGISTRY),
        ('+SingularityImage = ifThenElse(Big, "a", "b")', {}, "TARGET.HasContainer"),
        ("docker_image = debian\nexecutable = /bin/cat", {"TransferExecutable": "false"}, IN_REGISTRY),
        (
            "docker_image = debian\nexecutable = /bin/cat\ntransfer_executable = true",
            {"TransferExecutable": None},
            IN_REGISTRY,
        ),
    ],
)
def test_an_image_makes_a_vanilla_job_for_machines_that_can_run_it(submitter, text, expected, clause):
    ad = submitter.ad(text)
    assert {name: ad.get(name) for name in expected} == expected
    assert ad["JobUniverse"] == "5"
    assert ad["Requirements"].endswith(f" && {clause}")


def test_an_image_by_url_is_an_input_that_the_job_runs_in(submitter):
    ad = submitter.ad("container_image = osdf:///lab/a.sif?key=1\ntransfer_input_files = data")
    assert ad["TransferInput"] == '"data,osdf:///lab/a.sif?key=1"'
    assert (ad["ContainerImage"], ad["TransferContainer"]) == ('"a.sif"', "false")
    assert "TARGET.HasSIF" in ad["Requirements"] and '"osdf"' in ad["Requirements"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("universe = docker", "such as docker_image"),
        ("universe = local\ncontainer_image = a.sif", "local universe cannot have a container"),
        ("container_image = a.sif\ndocker_image = debian", "together with container_image"),
        ("container_image = debian:12", "begin with docker://"),
        ("container_image = oras://example.org/a", "a .sif file, a folder, or docker://"),
        ("container_image = oras://example.org/a.sif", "a .sif file, a folder, or docker://"),
        ("container_image = https://example.org/a.sif\nshould_transfer_files = NO", "URLs cannot be"),
        ("docker_image = Debian", "in lower case"),
        ("docker_image = --privileged", "[REGISTRY/]NAME[:TAG]"),
        (f"docker_image = {'a' * 2000}", "at most 1,000"),
        ("docker_image = debian\ndocker_network_type = bridge", "one of HOST, NONE"),
        ("docker_image = debian\ncontainer_target_dir = /srv/..", "absolute path"),
        ("docker_image = debian\nexecutable = /app/run", "add: transfer_executable = false"),
        ("docker_image = debian\ncontainer_service_names = web", "ports of containers are not supported"),
        ("mount_under_scratch = /etc", "needs a container_image"),
    ],
    ids=lambda text: text[:60],
)
def test_what_no_machine_could_run_is_refused(submitter, text, cause):
    assert cause in submitter.refusal(f"{text}\nqueue").cause


@pytest.mark.parametrize(
    ("name", "whole"),
    [
        ("debian", "docker.io/library/debian:latest"),
        ("python:3.12", "docker.io/library/python:3.12"),
        ("lab/tool", "docker.io/lab/tool:latest"),
        ("localhost/tool", "localhost/tool:latest"),
        ("docker://registry.example.org:5000/lab/tool:v1", "registry.example.org:5000/lab/tool:v1"),
        (f"debian:12@sha256:{'0' * 64}", f"docker.io/library/debian@sha256:{'0' * 64}"),
    ],
)
def test_names_in_registries_get_dockers_defaults(name, whole):
    assert str(parse_reference(name)) == whole

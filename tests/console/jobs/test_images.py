"""A job with an image, on a pool where no machine can run one yet."""

from caraway.protocol import Capability


def test_it_waits_for_a_runtime_and_is_not_offered_to_do_without(ada, grid):
    agent = grid.join()
    grid.submit("container_image = docker://debian\nqueue")
    grid.negotiate()
    page = ada.get("/jobs/1.0/").text
    assert "an Apptainer or a Podman that can run its image" in page
    assert "Drop TARGET" not in page and "Its image's own" in page
    agent.advertise(Podman=Capability(attributes={"HasContainer": True, "HasDockerURL": True}))
    grid.negotiate()
    assert grid.value("1.0", "JobStatus") == 2

import pytest

from caraway.agent.hardware import system
from caraway.errors import BadInput
from caraway.protocol import Hardware
from scheduler.config.slots import lay_out, machine_knobs


def slots(*texts, gpus=()):
    hardware = Hardware(cpus=8, memory_mb=16000, disk_kb=80000, arch="X86_64", gpus=list(gpus))
    return lay_out("node.lab", hardware, machine_knobs({}, texts, "node.lab", hardware))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param("", [(True, 8, 16000)], id="one partitionable slot by default"),
        pytest.param(
            "NUM_CPUS = $(DETECTED_CPUS) - 1\nMEMORY = 9000\nRESERVED_MEMORY = 1000",
            [(True, 7, 8000)],
            id="knobs replace what was detected",
        ),
        pytest.param("NUM_SLOTS = 2", [(False, 4, 8000)] * 2, id="NUM_SLOTS"),
        pytest.param(
            "NUM_SLOTS_TYPE_1 = 0\nNUM_SLOTS = 3", [(False, 2, 5333)] * 3, id="equal parts round down"
        ),
        pytest.param(
            "use FEATURE : StaticSlots\nNUM_CPUS = 4", [(False, 1, 4000)] * 4, id="a slot for each CPU"
        ),
        pytest.param(
            "use FEATURE : StaticSlots(1, 2)", [(False, 4, 8000)] * 2, id="a number of static slots"
        ),
        pytest.param("use FEATURE : PartitionableSlot(1, 50%)", [(True, 4, 8000)], id="half of the machine"),
        pytest.param(
            "use FEATURE : PartitionableSlot(1, auto)\nuse FEATURE : StaticSlots(2, 2, cpus=1 ram=2G)",
            [(True, 6, 11904), (False, 1, 2048), (False, 1, 2048)],
            id="auto takes what is left",
        ),
        pytest.param(
            "NUM_SLOTS_TYPE_2 = 2\nSLOT_TYPE_2 = cpus=3, 1/4, swap=10%",
            [(False, 3, 4000)] * 2,
            id="a bare share covers what is not named",
        ),
    ],
)
def test_knobs_divide_a_machine_into_slots(text, expected):
    assert [(s.partitionable, s.amounts["Cpus"], s.amounts["Memory"]) for s in slots(text)] == expected


def test_found_gpus_go_to_one_slot_each():
    found = slots("NUM_SLOTS = 4", gpus=["GPU-a", "GPU-b"])
    assert [slot.devices["GPUs"] for slot in found] == [["GPU-a"], ["GPU-b"], [], []]
    assert (found[1].ad["GPUs"], found[1].ad["AssignedGPUs"], found[1].ad["TotalGPUs"]) == (
        "1",
        '"GPU-b"',
        "2",
    )


@pytest.mark.parametrize(
    ("text", "devices"),
    [
        ("MACHINE_RESOURCE_gpus = CUDA0, CUDA1", {"GPUs": ["CUDA0", "CUDA1"]}),
        ("MACHINE_RESOURCE_GPUs = 3", {"GPUs": ["0", "1", "2"]}),
        ("DETECT_GPUS = false", {}),
    ],
)
def test_declared_gpus_replace_the_ones_found(text, devices):
    assert slots(text, gpus=["GPU-a"])[0].devices == devices


def test_the_ad_carries_resources_attributes_and_policy():
    first, second = slots(
        'MACHINE_RESOURCE_Dongles = 5\nRack = "north"\nSTARTD_ATTRS = Rack, Unset cpus',
        "Cpus = 99\nNUM_SLOTS = 2",
        'START = $(START) && Owner == "ann"\nSLOT2_Rack = "$(HOSTNAME)"\nSLOT2_RANK = 5',
    )
    expected = {
        "Name": '"slot1@node.lab"',
        "Rack": '"north"',
        "Dongles": "3",
        "TotalDongles": "5",
        "Cpus": "4",
    }
    assert first.ad.items() >= expected.items()
    assert first.ad["Start"] == 'true && Owner == "ann"'
    assert not {"Unset", "cpus"} & set(first.ad)
    assert (second.ad["Rack"], second.ad["Rank"], first.ad["Rank"]) == ('"node"', "5", "0")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("NUM_SLOTS = 9", "need 9 of Cpus, and the machine offers 8"),
        ("use FEATURE : StaticSlots(1, 2, memory=60%)", "need 19,200 of Memory"),
        ("SLOT_TYPE_1 = gpus=1", "asks for gpus, which the machine does not have"),
        ("SLOT_TYPE_1 = cpus=many", "Cpus=many must be an amount"),
        ("NUM_CPUS = 1000000\nuse FEATURE : StaticSlots", "2,000 slots"),
        ("NUM_CPUS = four", "NUM_CPUS must be a number"),
        ("START = (", "Start = .* is not a valid expression"),
    ],
)
def test_a_layout_that_cannot_be_made_says_why(text, message):
    with pytest.raises(BadInput, match=message):
        slots(text)


def test_a_slot_tells_of_its_distribution_and_processor():
    facts = system.distribution({"ID": "ubuntu", "VERSION_ID": "22.04", "PRETTY_NAME": "Ubuntu 22.04.4 LTS"})
    facts |= system.processor(["sse2", "cx16", "lahf_lm", "popcnt", "sse4_1", "sse4_2", "ssse3", "avx"])
    hardware = Hardware(cpus=1, memory_mb=9, disk_kb=9, arch="X86_64", system=facts | {"Trusted": True})
    (slot,) = lay_out("node", hardware, machine_knobs({}, [], "node", hardware))
    names = ("OpSysAndVer", "OpSysMajorVer", "OpSysVer", "Microarch", "has_avx", "has_avx2", "Trusted")
    assert [*map(slot.ad.get, names)] == ['"Ubuntu22"', "22", "2204", '"x86_64-v2"', "true", None, None]


@pytest.mark.parametrize(
    ("text", "offered"),
    [("", 15200), ("RESERVED_MEMORY = 9", 15200), ("RESERVED_MEMORY = 2000", 14000), ("MEMORY = 1e5", 1e5)],
)
def test_the_agents_reserve_is_offered_only_by_a_machine_that_overcommits(text, offered):
    hardware = Hardware(cpus=8, memory_mb=16000, reserved_memory_mb=800, disk_kb=80000, arch="X86_64")
    (slot,) = lay_out("node", hardware, machine_knobs({}, [text], "node", hardware))
    assert slot.amounts["Memory"] == offered

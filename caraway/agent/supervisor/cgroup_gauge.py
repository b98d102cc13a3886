"""A run's memory as its cgroup counts it, and the limit that the kernel keeps it to. Sizes are in KiB."""

import contextlib

from caraway.agent.supervisor.cgroups.memory import MemoryController, Sample

MOST_LEFT_KB = 4 << 10  # what earlier runs may have left charged to a cgroup, or in its peak
RECLAIM_STEP_KB = 128 << 10  # of page cache, which the supervisor waits for when it lowers a limit
# A run is thrashing if it has so many major faults in so long, at its limit and with next to no page cache
THRASHING_FAULTS = 100
THRASHING_SECONDS = 2.0
SCANT_CACHE_KB = 4 << 10
SCANT_CACHE_SHARE = 0.02  # of its limit, if that is more


class CgroupGauge:
    """The kernel's own peak includes the page cache, so the use is sampled.

    A spike between samples is caught if both that peak and the size of a process show it. The cgroup's
    errors are ignored, as in ProcessTree.
    """

    def __init__(self, controller: MemoryController) -> None:
        self.controller = controller
        self.used_kb = 0
        self.peak_kb = 0
        self.limit_kb: int | None = None
        self.is_thrashing = False
        self._largest_process_kb = 0
        self._squeezed_since: tuple[float, int] | None = None  # the time, and its major faults by then

    def note(self, size_kb: int) -> None:
        """Take the peak resident size of a process that has ended. That includes the files that it mapped."""
        self._largest_process_kb = max(self._largest_process_kb, size_kb)

    def read(self, now: float) -> None:
        with contextlib.suppress(OSError):
            sample = self.controller.sample()
            self.used_kb = sample.used_kb
            self.peak_kb = max(self.peak_kb, self.used_kb)
            self._watch_for_thrashing(sample, now)

    def _watch_for_thrashing(self, sample: Sample, now: float) -> None:
        """The kernel kills nothing while it can drop a page, even one of the code that the run is in."""
        if self.limit_kb is None or not self._is_squeezed(sample, self.limit_kb):
            self._squeezed_since = None
            return
        since, faults = self._squeezed_since = self._squeezed_since or (now, sample.major_faults)
        if now - since >= THRASHING_SECONDS:
            self._squeezed_since = now, sample.major_faults
            if sample.major_faults - faults >= THRASHING_FAULTS:
                self.is_thrashing = True
                self.peak_kb = max(self.peak_kb, self.limit_kb)

    def _is_squeezed(self, sample: Sample, limit_kb: int) -> bool:
        scant_kb = max(SCANT_CACHE_KB, SCANT_CACHE_SHARE * limit_kb)
        return sample.cached_kb < scant_kb and self.controller.charge_kb() > limit_kb - SCANT_CACHE_KB

    def limit_to(self, size_kb: int) -> None:
        """Set the limit, or go a step towards it if much would have to be reclaimed."""
        if size_kb == self.limit_kb:
            return
        with contextlib.suppress(OSError):  # it may use more already, which the next sample will show
            size_kb = max(size_kb, self.controller.charge_kb() - RECLAIM_STEP_KB)
            self.controller.forbid_swap()
            self.controller.set_limit(size_kb)
            self.limit_kb = size_kb

    def was_oom_killed(self) -> bool:
        """Whether the kernel has killed one of its processes. If that was at its limit, that is its peak."""
        with contextlib.suppress(OSError):
            if self.controller.oom_kills():
                self.controller.cgroup.is_reusable = False
                if self.limit_kb is not None and self.controller.was_killed_at_limit(self.peak_kb):
                    self.peak_kb = max(self.peak_kb, self.limit_kb)
                return True
        return False

    def finish(self) -> None:
        """Settle the peak once no process is left, and keep the cgroup from a run that it would mislead."""
        try:
            self._settle_peak()
            if self.limit_kb is not None:  # the supervisor is in the cgroup as it starts the next run
                self.controller.set_limit(None)
        except OSError:
            self.controller.cgroup.is_reusable = False

    def _settle_peak(self) -> None:
        controller = self.controller
        peak_charge_kb = controller.peak_charge_kb()
        left_kb = controller.charge_kb()
        if peak_charge_kb is not None and peak_charge_kb <= MOST_LEFT_KB:  # too small to be worth a sample
            self.peak_kb = self.peak_kb or max(peak_charge_kb - left_kb, 1)
            controller.reset_peak_charge()
        else:
            used_kb, cached_kb, _ = controller.sample()
            spike_kb = self._largest_process_kb
            if peak_charge_kb is not None:
                # A process smaller than the supervisor is not noted
                spike_kb = min(spike_kb or MOST_LEFT_KB, peak_charge_kb - cached_kb)
            self.peak_kb = max(self.peak_kb, used_kb, spike_kb)
            is_reset = peak_charge_kb is None or controller.reset_peak_charge()
            if left_kb > MOST_LEFT_KB or not is_reset:
                controller.cgroup.is_reusable = False

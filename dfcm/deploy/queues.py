"""The batch systems, and how to ask each about a job, which dask-jobqueue does not do."""

import asyncio
import re
from subprocess import DEVNULL, PIPE, STDOUT
from typing import Literal, NamedTuple

Status = Literal["cancelled", "ended", "unknown", "listed", "no answer"]

_ANSWER_SECONDS = 20
_NEVER = "(?!)"


class BatchSystem(NamedTuple):
    job_class: str  # dask-jobqueue's
    command: str  # the job's id follows it
    # Patterns in the answer:
    unknown: str
    ended: str = _NEVER
    cancelled: str = _NEVER
    reason: str = _NEVER  # its group says why the job waits or has failed

    async def status(self, job_id: str) -> tuple[Status, str]:
        """The job's status, and the system's reason for it, if it gives one."""
        answer, failed = await self._answer(job_id)
        reason = found[1] if (found := re.search(self.reason, answer)) else ""
        statuses: tuple[Status, ...] = "cancelled", "ended", "unknown"
        for status in statuses:
            if (answer or not failed) and re.search(getattr(self, status), answer):
                return status, reason
        return "no answer" if failed else "listed", reason

    async def _answer(self, job_id: str) -> tuple[str, bool]:
        """What the command prints, and whether it fails, as when the system is busy or down."""
        try:
            process = await asyncio.create_subprocess_exec(
                *self.command.split(), job_id, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT
            )
        except OSError:
            return "", True
        try:
            answer, _ = await asyncio.wait_for(process.communicate(), _ANSWER_SECONDS)
        except TimeoutError:
            process.kill()
            return "", True
        return answer.decode(errors="replace"), bool(process.returncode)


SYSTEMS = {
    "htcondor": BatchSystem("HTCondorJob", "condor_q -af JobStatus", r"\A\s*\Z", r"\A4$", r"\A3$"),
    "lsf": BatchSystem("LSFJob", "bjobs", "is not found", r"(?m)^\d+ +\S+ +(DONE|EXIT)\b"),
    "moab": BatchSystem(
        "MoabJob", "checkjob", "(?i)invalid job|cannot locate job", "State: (Completed|Removed)"
    ),
    "oar": BatchSystem("OARJob", "oarstat -s -j", _NEVER, ": (Error|Terminated)"),
    "pbs": BatchSystem("PBSJob", "qstat -f", "Unknown Job Id", "has finished|job_state = [CF]"),
    "sge": BatchSystem("SGEJob", "qstat -j", "jobs do not exist"),
    "slurm": BatchSystem(
        "SLURMJob",
        "squeue --noheader --states=all --format=%T:%r --jobs",
        r"Invalid job id|\A\s*\Z",
        "BOOT_FAIL|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY|TIMEOUT",
        "CANCELLED",
        r"(?m)^[A-Z_]+:(?!None$)(.+)",
    ),
}

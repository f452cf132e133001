"""A plugin whose attack crashes or fails once per trigger file in `$FAULT_DIRECTORY`."""

import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

import heta_core as heta
from heta_core.attacks.structure.dice import Dice


@heta.register_attack
class FaultInjectingAttack(Dice):
    method: ClassVar[str] = "faulty"

    def propose(self, graph, device, progress):
        directory = Path(os.environ["FAULT_DIRECTORY"])
        for trigger in directory.glob(f"*-{self.seed}-*"):
            with suppress(FileNotFoundError):
                trigger.unlink()
                if trigger.name.startswith("kill"):
                    os.kill(os.getpid(), signal.SIGKILL)
                raise heta.HetaError("Injected fault.")
        return super().propose(graph, device, progress)

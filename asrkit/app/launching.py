"""One command through a launcher, on one machine or several."""

from collections.abc import Sequence
from pathlib import Path

from asrkit.launch.nodes import across_nodes
from asrkit.launch.submit import run_in_view


def launch(log: Path, command: Sequence[str], cmd: str | None, num_nodes: int, ngpu: int) -> int:
    if num_nodes == 1:
        return run_in_view(cmd, log, command)
    on_each_node = across_nodes(command, num_nodes, ngpu or 1)
    return run_in_view(cmd, log, on_each_node, ["--num-nodes", str(num_nodes)])

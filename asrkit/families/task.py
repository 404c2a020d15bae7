from asrkit.objectives.task import AsrTask, StreamOpener

__all__ = ["AsrTask", "StreamOpener"]

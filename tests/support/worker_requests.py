"""A request that runs any Python text in the worker."""

from dataclasses import dataclass

from lanescope.worker.messages import Request


@dataclass
class Evaluate(Request):
    code: str

    def perform(self, context):
        names = {"context": context, "result": None}
        exec(compile(self.code, "/home/someone/script.py", "exec"), names)
        return names["result"]


@dataclass(frozen=True)
class CapturedNames(Request[list[str]]):
    run: object

    def perform(self, context):
        return [call.name for call in self.run.capture(context).calls]

"""What the runtime asks of the operating system, in LLVM IR: a clock, a yield and a sleep."""

from __future__ import annotations

import time

# On macOS, CLOCK_MONOTONIC steps by microseconds.
_MONOTONIC = getattr(time, "CLOCK_UPTIME_RAW", getattr(time, "CLOCK_MONOTONIC", 0))

_POSIX = f"""
declare i32 @sched_yield()
declare i32 @usleep(i32)
declare i32 @clock_gettime(i32, ptr)

define internal i64 @nanoseconds() {{
  %time = alloca [2 x i64]
  call i32 @clock_gettime(i32 {_MONOTONIC}, ptr %time)
  %fraction.at = getelementptr i64, ptr %time, i64 1
  %seconds = load i64, ptr %time
  %fraction = load i64, ptr %fraction.at
  %whole = mul i64 %seconds, 1000000000
  %sum = add i64 %whole, %fraction
  ret i64 %sum
}}
"""

_WINDOWS = """
declare i32 @SwitchToThread()
declare void @Sleep(i32)
declare i32 @QueryPerformanceCounter(ptr)
declare i32 @QueryPerformanceFrequency(ptr)

define internal i32 @sched_yield() {
  %switched = call i32 @SwitchToThread()
  ret i32 0
}

define internal i32 @usleep(i32 %microseconds) {
  call void @Sleep(i32 1)
  ret i32 0
}

define internal i64 @nanoseconds() {
  %count.at = alloca i64
  %rate.at = alloca i64
  call i32 @QueryPerformanceCounter(ptr %count.at)
  call i32 @QueryPerformanceFrequency(ptr %rate.at)
  %count = load i64, ptr %count.at
  %rate = load i64, ptr %rate.at
  %seconds = udiv i64 %count, %rate
  %rest = urem i64 %count, %rate
  %whole = mul i64 %seconds, 1000000000
  %scaled = mul i64 %rest, 1000000000
  %fraction = udiv i64 %scaled, %rate
  %sum = add i64 %whole, %fraction
  ret i64 %sum
}
"""


def system_text(triple: str) -> str:
    return _WINDOWS if "windows" in triple else _POSIX
